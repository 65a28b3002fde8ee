#include "capture/drain.h"

#include <sys/eventfd.h>

#include "base/parallel.h"
#include "base/units.h"

enum {
	BUSY_BLOCKS = 64,
	BUDGET_ACTIVE_BLOCKS = 4, // waking for fewer would spend the budget on rounds
};

// At most this much of a recording dies with the recorder.
static const uint64_t FLUSH_INTERVAL_NS = 250 * NS_PER_MS;
static const uint64_t BUSY_PAUSE_NS = 20 * NS_PER_US, ACTIVE_PAUSE_NS = 500 * NS_PER_US, IDLE_PAUSE_NS = 8 * NS_PER_MS;

static const uint64_t FLIGHT_PAUSE_NS = 4 * NS_PER_MS;
// The time between calibrations doubles from the one to the other.
static const uint64_t FIRST_CALIBRATION_NS = 10 * NS_PER_MS, CALIBRATION_INTERVAL_NS = NS_PER_S;
// The reading of a page of counters is spread over so much time, which keeps it to a hundredth of that.
static const uint64_t COUNTER_PAGE_NS = NS_PER_MS;

static size_t read_round(struct drain *drain, uint64_t until_ticks)
{
	size_t emptied = 0;
	sink_begin_round(&drain->sink, clock_time_ns(&drain->sink.clock, until_ticks));
	VEC_EACH(reader, &drain->readers)
		emptied += pool_reader_drain(*reader, &drain->sink, until_ticks);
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
	if (drain->budget)
		budget_write_news(drain->budget);
	off_cpu_poll(&sink->off_cpu, sink->clock.origin.ns, sink->clock.latest.ns);
	VEC_EACH(reader, &drain->readers)
		pool_reader_collect(*reader, sink, unread);
	VEC_SORT(unread, compare_unread);
	if (!sink->flight || !sink->flight->scout.walk)
		return;
	VEC_EACH(reader, &drain->readers)
		pool_reader_scout(*reader, sink, &sink->flight->scout);
	tracker_end_round(&sink->flight->scout);
}

// Readers put threads in order only within a round, and a round must lie in one chunk. So a backlog makes several.
static size_t read_unread(struct drain *drain, const unread_vec *unread)
{
	size_t emptied = 0, slots = 0;
	uint64_t latest_ticks = drain->skimmed_ticks = drain->sink.clock.latest.ticks;
	VEC_EACH(block, unread) {
		if ((slots += block->slots) <= ENCODER_USUAL_ROUND || block->first_ticks > latest_ticks ||
		    !block->first_ticks)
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
	flight_snapshot(sink->flight, drain->options);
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

// A flight recorder lets go of what has grown too old, and leaves the rest where it is while there is room. Returns how
// many blocks it has been given since the last time.
static size_t fly(struct drain *drain)
{
	struct sink *sink = &drain->sink;
	AUTO_VEC unread_vec unread = {0};
	look(drain, &unread);
	uint64_t slots = 0, until_ticks = MAX(drain->skimmed_ticks, sink->clock.origin.ticks);
	for (size_t i = unread.count; i-- > 0 && slots <= sink->flight->room;)
		if ((slots += unread.items[i].slots) > sink->flight->room && i + 1 < unread.count)
			until_ticks =
				MAX(until_ticks, MIN(unread.items[i + 1].first_ticks - 1, sink->clock.latest.ticks));
	flight_make_room(sink->flight, slots);
	bool crowded = wastes_blocks(sink->flight, &unread, until_ticks);
	size_t taken = 0;
	VEC_EACH(reader, &drain->readers) {
		taken += (*reader)->newly_taken;
		(*reader)->retained = (uint32_t)MIN(sink->flight->room * SLOT_SIZE / BLOCK_SIZE, POOL_MAX_BLOCKS);
		crowded |= (*reader)->allocated - (*reader)->free_count > (*reader)->capacity / 8 * 7;
	}
	sink->skimming = !sink->flight->segments.count;
	read_round(drain, drain->skimmed_ticks = until_ticks);
	sink->skimming = false;
	if (flight_is_due(sink->flight))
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
	       MAX(drain->budget ? drain->budget->count_interval_ns : FLUSH_INTERVAL_NS, pages * COUNTER_PAGE_NS);
}

static void read_counters(struct drain *drain, uint64_t now_ns)
{
	drain->counted_ns = now_ns;
	VEC_EACH(reader, &drain->readers)
		pool_reader_count(*reader, &drain->sink);
}

static void review_budget(struct drain *drain)
{
	uint64_t cpu_ns = 0;
	encoder_flush(&drain->sink.encoder);
	VEC_EACH(reader, &drain->readers)
		cpu_ns += pool_reader_take_cpu_ns(*reader);
	// Each process's server waits on its mailbox.
	if ((drain->yields = budget_review(drain->budget, cpu_ns)))
		VEC_EACH(reader, &drain->readers)
			futex_wake_all(&(*reader)->control->mailbox.state);
}

static size_t work(struct drain *drain)
{
	LOCK_SCOPE(&drain->lock);
	struct sink *sink = &drain->sink;
	if (sink->flight)
		return fly(drain);
	size_t emptied = drain_round(drain);
	uint64_t now_ns = clock_latest_ns(&sink->clock);
	bool due = now_ns - drain->flushed_ns >= FLUSH_INTERVAL_NS;
	// A watcher's rates need the counts of just the time that it is told of.
	if ((due && sink->watcher) || counters_are_due(drain, now_ns))
		read_counters(drain, now_ns);
	if (drain->budget && (due || budget_is_curious(drain->budget) || drain->counted_ns == now_ns))
		review_budget(drain);
	if (!due)
		return emptied;
	sink_flush(sink);
	drain->flushed_ns = now_ns;
	if (sink->watcher)
		sink->watcher->catch_up(sink->watcher, now_ns, sink->noted_lost);
	if (trace_writer_failed(sink->writer) && !atomic_exchange(&drain->write_failed, true))
		eventfd_write(drain->failure_fd, 1);
	return emptied;
}

static void recalibrate(struct drain *drain)
{
	struct probe_cost cost = calibrate_probes(drain->sample, drain->sink.clock.kernel);
	LOCK_SCOPE(&drain->lock);
	sink_recalibrate(&drain->sink, cost);
}

static void *run(void *argument)
{
	struct drain *drain = argument;
	uint64_t calibrated_ns = monotonic_ns(), interval_ns = FIRST_CALIBRATION_NS;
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
		// Even a busy drain pauses, so that others get the lock.
		pause_ns = emptied >= BUSY_BLOCKS ? BUSY_PAUSE_NS
			   : emptied >= (drain->budget ? BUDGET_ACTIVE_BLOCKS : 1)
				   ? ACTIVE_PAUSE_NS
				   : MIN(pause_ns + ACTIVE_PAUSE_NS / 2, IDLE_PAUSE_NS);
		bell = drain->yields ? atomic_load(&drain->bell) : bell;
		uint64_t flight_pause_ns = emptied ? FLIGHT_PAUSE_NS : 4 * FLIGHT_PAUSE_NS;
		futex_wait(&drain->bell, bell,
			   drain->sink.flight ? flight_pause_ns
			   : drain->yields    ? IDLE_PAUSE_NS
					      : pause_ns);
		drain->yields = false;
	}
}

struct error *drain_start(struct drain *drain, int failure_fd)
{
	pthread_mutex_init(&drain->lock, NULL);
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
	struct flight *flight = drain->sink.flight;
	snapshot_queue_finish(&flight->queue);
	// The last events may have held a trigger.
	if (flight_is_due(flight))
		take_snapshot(drain);
	snapshot_queue_finish(&flight->queue);
	// They may also have been a backlog, far more than the size.
	flight_make_room(flight, 0);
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
	drain->readers.count--;
	memmove(&drain->readers.items[at], &drain->readers.items[at + 1],
		(drain->readers.count - at) * VEC_ITEM_SIZE(&drain->readers));
}
