#include "capture/drain.h"

#include <sys/eventfd.h>

#include "base/units.h"

enum {
	BUSY_BLOCKS = 64,
	BUDGET_ACTIVE_BLOCKS = 2,  // waking for fewer would spend the budget on rounds
	KEEPER_ACTIVE_BLOCKS = 16, // there no thread waits for the drain, and the pools hold three times as many
};

// At most this much of a recording dies with the recorder.
static const uint64_t FLUSH_INTERVAL_NS = 250 * NS_PER_MS;
static const uint64_t BUSY_PAUSE_NS = 20 * NS_PER_US, ACTIVE_PAUSE_NS = 500 * NS_PER_US, IDLE_PAUSE_NS = 8 * NS_PER_MS;

static const uint64_t METERING_INTERVAL_NS = 20 * NS_PER_MS;
static const uint64_t FLIGHT_PAUSE_NS = 4 * NS_PER_MS;
// The time between calibrations doubles from the one to the other.
static const uint64_t FIRST_CALIBRATION_NS = 10 * NS_PER_MS, CALIBRATION_INTERVAL_NS = NS_PER_S;
// The reading of a page of counters is spread over so much time, which keeps it to a hundredth of that.
static const uint64_t COUNTER_PAGE_NS = NS_PER_MS;
// Under a budget. Each round delays whatever it shares a core with, and the rings of samples hold twice this pause.
static const uint64_t QUIET_PAUSE_NS = 30 * NS_PER_MS, YIELDING_SLICE_NS = 20 * NS_PER_MS;

static size_t read_round(struct drain *drain, uint64_t until_ticks)
{
	size_t emptied = 0;
	uint64_t until_ns = clock_time_ns(&drain->sink.clock, until_ticks);
	sink_begin_round(&drain->sink, until_ns);
	VEC_EACH(reader, &drain->readers)
		emptied += pool_reader_drain(*reader, &drain->sink, until_ticks);
	FEATURES_WITH(i, capture, end_round)
		FEATURES[i]->capture->end_round(&drain->sink, until_ns);
	return emptied;
}

static int compare_unread(const void *a, const void *b)
{
	return COMPARE(((const struct unread *)a)->first_ticks, ((const struct unread *)b)->first_ticks);
}

static void look(struct drain *drain, unread_vec *unread)
{
	struct sink *sink = &drain->sink;
	clock_advance(&sink->clock);
	epochs_write(&drain->epochs, sink);
	if (drain->reviewer)
		drain->reviewer->begin_round(drain->reviewer);
	FEATURES_WITH(i, capture, poll)
		FEATURES[i]->capture->poll(sink);
	VEC_EACH(reader, &drain->readers)
		pool_reader_collect(*reader, sink, unread);
	VEC_SORT(unread, compare_unread);
	if (!sink->flight || !sink->flight->preview.walk)
		return;
	VEC_EACH(reader, &drain->readers)
		pool_reader_preview(*reader, sink);
	tracker_end_round(&sink->flight->preview);
}

// Readers put threads in order only within a round, and a round must lie in one chunk. So a backlog makes several.
static size_t read_unread(struct drain *drain, const unread_vec *unread)
{
	size_t emptied = 0, slots = 0;
	uint64_t latest_ticks = drain->sink.clock.latest.ticks;
	drain->skimmed_ticks = latest_ticks;
	VEC_EACH(block, unread) {
		slots += block->slots;
		bool has_sound_time = block->first_ticks && block->first_ticks <= latest_ticks;
		if (slots <= ENCODER_USUAL_ROUND || !has_sound_time)
			continue;
		emptied += read_round(drain, block->first_ticks - 1);
		slots = block->slots;
	}
	return emptied + read_round(drain, latest_ticks);
}

size_t drain_round(struct drain *drain)
{
	AUTO_VEC unread_vec unread = {0};
	look(drain, &unread);
	return read_unread(drain, &unread);
}

static void take_snapshot(struct drain *drain)
{
	struct sink *sink = &drain->sink;
	drain_round(drain);
	VEC_EACH(reader, &drain->readers)
		pool_reader_read_names(*reader, sink, 0);
	sink_flush(sink);
	snapshots_take(&drain->snapshots, drain->readers.items, drain->readers.count);
}

// A thread that ends leaves its block behind, however little is in it. Read into a segment, that takes far less room.
static bool wastes_blocks(const struct flight *flight, const unread_vec *unread, uint64_t skimmed_ticks)
{
	uint64_t blocks = 0, slots = 0;
	VEC_EACH(block, unread) {
		if (!block->is_sealed || block->first_ticks <= skimmed_ticks)
			continue;
		blocks++;
		slots += block->slots;
	}
	uint64_t empty_slots = blocks * (BLOCK_SIZE / SLOT_SIZE) - slots;
	return empty_slots > flight->room / 2;
}

// A recorder that is late may have been given more than the size since the cause of a snapshot, so nothing goes until
// that is taken. A keeper tells the flight itself what it needs.
static bool may_discard(const struct drain *drain)
{
	return drain->snapshots.keeper || !snapshots_are_due(&drain->snapshots);
}

// Drops the segments that have grown too old. Returns the time up to which unread events have, at least `until_ticks`.
static uint64_t discard_old(struct sink *sink, const unread_vec *unread, uint64_t until_ticks)
{
	uint64_t slots = 0;
	for (size_t i = unread->count; i-- > 0 && slots <= sink->flight->room;) {
		slots += unread->items[i].slots;
		if (slots > sink->flight->room && i + 1 < unread->count) {
			uint64_t oldest_kept_ticks = unread->items[i + 1].first_ticks;
			until_ticks = MAX(until_ticks, MIN(oldest_kept_ticks - 1, sink->clock.latest.ticks));
		}
	}
	flight_make_room(sink->flight, slots);
	return until_ticks;
}

// A flight recorder lets go of what has grown too old, and leaves the rest where it is while there is room. Returns how
// many blocks it has been given since the last time.
static size_t fly(struct drain *drain)
{
	struct sink *sink = &drain->sink;
	AUTO_VEC unread_vec unread = {0};
	look(drain, &unread);
	uint64_t until_ticks = MAX(drain->skimmed_ticks, sink->clock.origin.ticks);
	if (may_discard(drain))
		until_ticks = discard_old(sink, &unread, until_ticks);
	bool crowded = wastes_blocks(sink->flight, &unread, until_ticks);
	size_t taken = 0;
	VEC_EACH(reader, &drain->readers) {
		taken += (*reader)->supply.newly_taken;
		(*reader)->supply.retained =
			(uint32_t)MIN(sink->flight->room * SLOT_SIZE / BLOCK_SIZE, POOL_MAX_BLOCKS);
		crowded |=
			(*reader)->supply.allocated - (*reader)->supply.free_count > (*reader)->supply.capacity / 8 * 7;
	}
	sink->skimming = !sink->flight->segments.count;
	drain->skimmed_ticks = until_ticks;
	read_round(drain, until_ticks);
	sink->skimming = false;
	FEATURES_WITH(i, capture, is_crowded)
		crowded |= FEATURES[i]->capture->is_crowded(sink);
	if (snapshots_are_due(&drain->snapshots))
		take_snapshot(drain);
	else if (crowded)
		drain_round(drain);
	return taken;
}

static bool counters_are_due(const struct drain *drain, uint64_t now_ns)
{
	uint64_t pages = 0;
	VEC_EACH(reader, &drain->readers)
		pages += (*reader)->counter_pages;
	return now_ns - drain->counted_ns >=
	       MAX(drain->reviewer ? drain->reviewer->count_interval_ns : FLUSH_INTERVAL_NS, pages * COUNTER_PAGE_NS);
}

static void read_counters(struct drain *drain, uint64_t now_ns)
{
	drain->counted_ns = now_ns;
	VEC_EACH(reader, &drain->readers)
		pool_reader_count(*reader, &drain->sink);
}

static void meter(struct drain *drain, struct pool_reader *reader)
{
	uint64_t cpu_ns = pool_reader_take_cpu_ns(reader);
	drain->usage.cpu_ns += cpu_ns;
	double chance = (double)hash_u64(monotonic_ns()) / UINT32_MAX;
	if (chance * (double)drain->usage.cpu_ns < (double)cpu_ns)
		drain->usage.pid = reader->pid;
}

static void consult_reviewer(struct drain *drain, uint64_t now_ns, bool must)
{
	struct reviewer *reviewer = drain->reviewer;
	drain->usage.counted = drain->counted_ns == now_ns;
	bool reviews = must || drain->usage.counted || reviewer->is_curious(reviewer);
	// A process's time cannot be read once it has gone.
	if (reviews || now_ns - drain->metered_ns >= METERING_INTERVAL_NS) {
		drain->metered_ns = now_ns;
		VEC_EACH(reader, &drain->readers)
			meter(drain, *reader);
	}
	if (!reviews)
		return;
	encoder_flush(&drain->sink.encoder);
	enum review_result result = reviewer->review(reviewer, drain->usage);
	drain->usage = (struct usage){0};
	drain->yields = result == REVIEW_URGENT;
	if (result == REVIEW_CONTENT)
		return;
	// Each process's server waits on its mailbox.
	VEC_EACH(reader, &drain->readers)
		futex_wake_all(&(*reader)->control->mailbox.state);
}

// Under a budget events are few, so a flight recorder reads them all, as the reviewer needs.
static void keep_newest(struct drain *drain, uint64_t now_ns)
{
	if (drain->snapshots.keeper)
		drain->snapshots.keeper->review(drain->snapshots.keeper, false);
	if (may_discard(drain))
		flight_make_room(drain->sink.flight, 0);
	if (!snapshots_are_due(&drain->snapshots))
		return;
	read_counters(drain, now_ns);
	take_snapshot(drain);
}

static size_t work(struct drain *drain)
{
	LOCK_SCOPE(&drain->lock);
	struct sink *sink = &drain->sink;
	if (sink->flight && !drain->reviewer)
		return fly(drain);
	size_t emptied = drain_round(drain);
	uint64_t now_ns = clock_latest_ns(&sink->clock);
	bool due = now_ns - drain->flushed_ns >= FLUSH_INTERVAL_NS;
	// A watcher's rates need the counts of just the time that it is told of.
	bool wants_counts = (due && sink->watcher) || (drain->reviewer && drain->reviewer->wants_counts);
	if (wants_counts || counters_are_due(drain, now_ns))
		read_counters(drain, now_ns);
	if (drain->reviewer)
		consult_reviewer(drain, now_ns, due);
	if (sink->flight)
		keep_newest(drain, now_ns);
	if (!due)
		return emptied;
	sink_flush(sink);
	drain->flushed_ns = now_ns;
	if (sink->watcher)
		sink->watcher->catch_up(sink->watcher, now_ns, sink->tallies.noted_lost);
	if (trace_writer_failed(sink->writer) && !atomic_exchange(&drain->write_failed, true))
		eventfd_write(drain->failure_fd, 1);
	return emptied;
}

static void recalibrate(struct drain *drain)
{
	struct probe_cost cost = calibrate_probes(drain->timing_loop, drain->sink.clock.kernel);
	LOCK_SCOPE(&drain->lock);
	// Totals of short calls have had the first figure taken out.
	if (!drain->sink.elider)
		cost_meter_recalibrate(&drain->sink.cost, cost);
}

// Even a busy drain pauses, so that others get the lock.
static uint64_t choose_pause_ns(const struct drain *drain, size_t emptied, uint64_t last_ns)
{
	if (drain->sink.flight && !drain->reviewer)
		return emptied ? FLIGHT_PAUSE_NS : 4 * FLIGHT_PAUSE_NS;
	if (emptied >= BUSY_BLOCKS)
		return BUSY_PAUSE_NS;
	if (emptied >= (drain->snapshots.keeper ? KEEPER_ACTIVE_BLOCKS : drain->reviewer ? BUDGET_ACTIVE_BLOCKS : 1))
		return ACTIVE_PAUSE_NS;
	return MIN(last_ns + MAX(ACTIVE_PAUSE_NS / 2, last_ns / 8), drain->reviewer ? QUIET_PAUSE_NS : IDLE_PAUSE_NS);
}

static void *run(void *argument)
{
	struct drain *drain = argument;
	uint64_t calibrated_ns = monotonic_ns(), interval_ns = FIRST_CALIBRATION_NS;
	// Under a budget there is little to read, and a server's requests should not wait for that.
	if (drain->reviewer)
		thread_set_slice(YIELDING_SLICE_NS);
	for (uint64_t pause_ns = ACTIVE_PAUSE_NS;;) {
		if (monotonic_ns() - calibrated_ns >= interval_ns) {
			recalibrate(drain);
			calibrated_ns = monotonic_ns();
			interval_ns = MIN(2 * interval_ns, CALIBRATION_INTERVAL_NS);
		}
		uint32_t bell = atomic_load(&drain->bell);
		if (atomic_load(&drain->stopping))
			return NULL;
		size_t emptied = work(drain);
		pause_ns = choose_pause_ns(drain, emptied, pause_ns);
		if (drain->yields)
			futex_wait(&drain->bell, atomic_load(&drain->bell), IDLE_PAUSE_NS);
		else
			futex_wait(&drain->bell, bell, pause_ns);
		drain->yields = false;
	}
}

struct error *drain_start(struct drain *drain, int failure_fd)
{
	drain->failure_fd = failure_fd;
	return thread_start(&drain->thread, run, drain);
}

void drain_nudge(struct drain *drain)
{
	atomic_fetch_add(&drain->bell, 1);
	futex_wake_all(&drain->bell);
}

static void finish_snapshots(struct drain *drain)
{
	snapshot_queue_finish(&drain->snapshots.queue);
	if (drain->snapshots.keeper) {
		drain->snapshots.keeper->review(drain->snapshots.keeper, true);
		drain->snapshots.allowed_ns = 0;
	}
	// The last events may have held a trigger.
	if (snapshots_are_due(&drain->snapshots))
		take_snapshot(drain);
	snapshot_queue_finish(&drain->snapshots.queue);
	// They may also have been a backlog, far more than the size.
	flight_make_room(&drain->flight, 0);
}

void drain_stop(struct drain *drain)
{
	atomic_store(&drain->stopping, true);
	drain_nudge(drain);
	pthread_join(drain->thread, NULL);
	if (drain->sink.flight)
		finish_snapshots(drain);
	VEC_FREE(&drain->readers);
}

void drain_remove(struct drain *drain, struct pool_reader *reader, enum end_reason reason)
{
	size_t at = 0;
	while (at < drain->readers.count && drain->readers.items[at] != reader)
		at++;
	if (at == drain->readers.count)
		return;
	drain_round(drain);
	pool_reader_finish(reader, &drain->sink, reason);
	FEATURES_WITH(i, capture, end_process)
		FEATURES[i]->capture->end_process(&drain->sink, &reader->code, reason);
	VEC_REMOVE(&drain->readers, at, 1);
}
