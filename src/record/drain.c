#include "record/drain.h"

#include <sys/eventfd.h>

enum {

	BUSY_BLOCKS = 64
};

// At most this much of a recording dies with the recorder.
static const uint64_t FLUSH_INTERVAL_NS = 250 * NS_PER_MS;
static const uint64_t BUSY_PAUSE_NS = 20 * NS_PER_US, ACTIVE_PAUSE_NS = 500 * NS_PER_US, IDLE_PAUSE_NS = 8 * NS_PER_MS;

static size_t read_round(struct drain *drain, uint64_t until_ticks)
{
	size_t emptied = 0;
	encoder_begin_round(&drain->sink.encoder);
	VEC_EACH(reader, &drain->readers)
		emptied += pool_reader_drain(*reader, &drain->sink, until_ticks);
	return emptied;
}

static int compare_unread(const void *a, const void *b)
{
	return COMPARE(((const struct unread *)a)->first_ticks, ((const struct unread *)b)->first_ticks);
}

// Readers put threads in order only within a round, and a round must lie in one chunk. So a backlog makes several.
static size_t read_all(struct drain *drain)
{
	size_t emptied = 0, slots = 0;
	AUTO_VEC unread_vec unread = {0};
	clock_advance(&drain->sink.clock);
	off_cpu_poll(&drain->sink.off_cpu, drain->sink.clock.origin.ns, drain->sink.clock.latest.ns);
	uint64_t latest_ticks = drain->sink.clock.latest.ticks;
	VEC_EACH(reader, &drain->readers)
		pool_reader_collect(*reader, &drain->sink, &unread);
	VEC_SORT(&unread, compare_unread);
	VEC_EACH(block, &unread) {
		if ((slots += block->slots) <= ENCODER_USUAL_ROUND || block->first_ticks > latest_ticks ||
		    !block->first_ticks)
			continue;
		emptied += read_round(drain, block->first_ticks - 1);
		slots = block->slots;
	}
	return emptied + read_round(drain, latest_ticks);
}

void drain_round(struct drain *drain)
{
	read_all(drain);
}

static size_t work(struct drain *drain)
{
	LOCK_SCOPE(&drain->lock);
	struct sink *sink = &drain->sink;
	size_t emptied = read_all(drain);
	uint64_t now_ns = clock_latest_ns(&sink->clock);
	if (now_ns - drain->flushed_ns >= FLUSH_INTERVAL_NS) {
		encoder_flush(&sink->encoder);
		trace_writer_flush(sink->writer);
		drain->flushed_ns = now_ns;
		if (trace_writer_failed(sink->writer) && !atomic_exchange(&drain->write_failed, true))
			eventfd_write(drain->failure_fd, 1);
	}
	return emptied;
}

static void *run(void *argument)
{
	struct drain *drain = argument;
	for (uint64_t pause_ns = ACTIVE_PAUSE_NS;;) {
		uint32_t bell = atomic_load(&drain->bell);
		if (atomic_load(&drain->stopping))
			return NULL;
		size_t emptied = work(drain);
		// Even a busy drain pauses, so that others get the lock.
		pause_ns = emptied >= BUSY_BLOCKS ? BUSY_PAUSE_NS
			   : emptied              ? ACTIVE_PAUSE_NS
						  : MIN(pause_ns + ACTIVE_PAUSE_NS / 2, IDLE_PAUSE_NS);
		futex_wait(&drain->bell, bell, pause_ns);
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

void drain_stop(struct drain *drain)
{
	atomic_store(&drain->stopping, true);
	drain_nudge(drain);
	pthread_join(drain->thread, NULL);
	VEC_FREE(&drain->readers);
}

void drain_remove(struct drain *drain, struct pool_reader *reader, enum end_reason reason)
{
	size_t at = 0;
	while (at < drain->readers.count && drain->readers.items[at] != reader)
		at++;
	if (at == drain->readers.count)
		return;
	read_all(drain);
	pool_reader_finish(reader, &drain->sink, reason);
	drain->readers.count--;
	memmove(&drain->readers.items[at], &drain->readers.items[at + 1],
		(drain->readers.count - at) * VEC_ITEM_SIZE(&drain->readers));
}
