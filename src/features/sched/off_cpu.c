#include "features/sched/off_cpu.h"

#include <assert.h>

#include "base/units.h"
#include "target/pauses.h"
#include "target/procfs.h"

enum {
	// For a thread that has no events of its own to merge them into.
	MAX_WAITING_SPANS = 1 << 16,
	FEWEST_THREADS_TO_SWEEP = 256,
	// A thread that was busy has room for megabytes of them, and cannot wait for so many others to end.
	FEWEST_SPANS_TO_RELEASE = 64,
};

static const uint64_t RELEASE_INTERVAL_NS = 5 * NS_PER_S;
// A fault that has slept is over within this time of running again.
static const uint64_t FAULT_TAIL_NS = 10 * NS_PER_MS;

void off_cpu_deinit(struct off_cpu *off_cpu)
{
	VEC_EACH(thread, &off_cpu->threads)
		VEC_FREE(&thread->spans);
	VEC_FREE(&off_cpu->threads);
	VEC_FREE(&off_cpu->events);
	map_deinit(&off_cpu->thread_by_tid);
}

struct off_cpu_thread *off_cpu_thread(const struct off_cpu *off_cpu, uint32_t tid)
{
	uint32_t index = map_get(&off_cpu->thread_by_tid, tid);
	return index == NO_INDEX ? NULL : &off_cpu->threads.items[index];
}

static void make_room(struct off_cpu *off_cpu, struct off_cpu_thread *thread)
{
	size_t waiting = thread->spans.count - thread->taken;
	size_t dropped = waiting >= MAX_WAITING_SPANS ? waiting / 2 : 0;
	off_cpu->lost += dropped;
	thread->taken += dropped;
	if (!thread->taken || thread->taken < waiting - dropped)
		return;
	VEC_REMOVE(&thread->spans, 0, thread->taken);
	thread->taken = 0;
}

bool off_cpu_peek_woken(const struct off_cpu_thread *thread, struct off_cpu_span *span)
{
	*span = thread->open;
	span->in_ns = UINT64_MAX;
	span->end_unseen = true;
	return span->out_ns && span->has_waker && !span->interrupted;
}

void off_cpu_end_woken(struct off_cpu_thread *thread, uint64_t time_ns)
{
	struct off_cpu_span span;
	if (off_cpu_peek_woken(thread, &span)) {
		span.in_ns = time_ns;
		VEC_PUSH(&thread->spans, span);
	}
	thread->open = (struct off_cpu_span){0};
}

static void leave_cpu(struct off_cpu_thread *thread, bool preempted, uint64_t time_ns)
{
	if (thread->open.out_ns)
		off_cpu_end_woken(thread, time_ns);
	struct off_cpu_span *span = &thread->open;
	span->out_ns = time_ns;
	span->preempted = preempted;
	span->by_weft = thread->seized;
	span->has_waker &= !preempted;
	span->woken_ns = preempted || span->woken_ns ? time_ns : 0;
}

// The thread leaves the CPU again, so the kernel has told of neither its wake-up nor its return.
static void keep_unwoken_sleep(struct off_cpu_thread *thread, uint64_t time_ns)
{
	struct off_cpu_span span = thread->open;
	if (!span.out_ns || span.has_waker || span.preempted || span.by_weft || span.interrupted)
		return;
	span.in_ns = time_ns;
	span.end_unseen = true;
	VEC_PUSH(&thread->spans, span);
}

static void return_to_cpu(struct off_cpu *off_cpu, struct off_cpu_thread *thread, uint64_t time_ns)
{
	thread->open.in_ns = time_ns;
	make_room(off_cpu, thread);
	if (thread->open.out_ns)
		VEC_PUSH(&thread->spans, thread->open);
	thread->open = (struct off_cpu_span){0};
}

// It may be woken just before it has left the CPU.
static void wake(struct off_cpu_thread *thread, const struct switch_event *event, uint64_t time_ns)
{
	struct off_cpu_span *span = &thread->open;
	if (span->interrupted)
		return;
	span->woken_ns = time_ns;
	span->has_waker = true;
	span->waker_tid = event->waker_tid;
	span->throttled = event->is_throttled;
	memcpy(span->waker_name, event->other_name, sizeof(span->waker_name) - 1);
}

// The kernel tells of a fault once it is over, so the sleep was the thread's latest.
static void blame_fault(struct off_cpu_thread *thread, uint64_t time_ns)
{
	uint64_t latest_ns = time_ns;
	for (size_t i = thread->spans.count; i-- > thread->taken;) {
		struct off_cpu_span *span = &thread->spans.items[i];
		if (span->in_ns + FAULT_TAIL_NS < latest_ns)
			return;
		if (!span->preempted) {
			span->in_fault = true;
			return;
		}
		latest_ns -= span->in_ns - span->out_ns;
	}
}

static void seize(struct off_cpu *off_cpu, struct off_cpu_thread *thread, uint64_t time_ns)
{
	struct off_cpu_span *span = &thread->open;
	bool is_asleep = span->out_ns && !span->woken_ns;
	thread->seized = true;
	if (off_cpu->source)
		span->interrupted = is_asleep && !span->by_weft;
	else
		leave_cpu(thread, false, time_ns);
}

static void release(struct off_cpu *off_cpu, struct off_cpu_thread *thread, uint64_t time_ns)
{
	thread->seized = false;
	// If that sleep is still open, weft never woke the thread.
	thread->open.interrupted = false;
	if (!off_cpu->source)
		return_to_cpu(off_cpu, thread, time_ns);
}

static void apply(struct off_cpu *off_cpu, struct off_cpu_thread *thread, const struct switch_event *event,
		  uint64_t time_ns)
{
	switch ((enum switch_kind)event->kind) {
	case SWITCH_SLEPT:
	case SWITCH_PREEMPTED:
		keep_unwoken_sleep(thread, time_ns);
		leave_cpu(thread, event->kind == SWITCH_PREEMPTED, time_ns);
		thread->open.left_core_plus_one = event->core + 1U;
		thread->open.throttled = event->is_throttled;
		break;
	case SWITCH_WOKEN:
		wake(thread, event, time_ns);
		break;
	case SWITCH_RAN:
		thread->open.core_plus_one = event->core + 1U;
		memcpy(thread->open.rival_name, event->other_name, sizeof(thread->open.rival_name) - 1);
		return_to_cpu(off_cpu, thread, time_ns);
		break;
	case SWITCH_FAULTED:
		blame_fault(thread, time_ns);
		break;
	case SWITCH_SEIZED:
		seize(off_cpu, thread, time_ns);
		break;
	case SWITCH_RELEASED:
		release(off_cpu, thread, time_ns);
		break;
	}
}

// The kernel goes on telling of a thread after its last event, so its end cannot be waited for.
static bool is_done_with(const struct off_cpu *off_cpu, const struct off_cpu_thread *thread)
{
	bool has_unwritten = off_cpu_peek(thread) && VEC_LAST(&thread->spans).in_ns > off_cpu->written_ns;
	return !has_unwritten && procfs_has_ended((pid_t)thread->tid);
}

static void release_room(struct off_cpu *off_cpu)
{
	VEC_EACH(thread, &off_cpu->threads) {
		if (thread->spans.capacity < FEWEST_SPANS_TO_RELEASE ||
		    (off_cpu_peek(thread) && !is_done_with(off_cpu, thread)))
			continue;
		VEC_FREE(&thread->spans);
		thread->taken = 0;
	}
}

static void drop_dead_threads(struct off_cpu *off_cpu)
{
	size_t kept = 0;
	map_clear(&off_cpu->thread_by_tid);
	VEC_EACH(thread, &off_cpu->threads) {
		if (is_done_with(off_cpu, thread)) {
			VEC_FREE(&thread->spans);
			continue;
		}
		map_put(&off_cpu->thread_by_tid, thread->tid, (uint32_t)kept);
		off_cpu->threads.items[kept++] = *thread;
	}
	off_cpu->swept_count = off_cpu->threads.count = kept;
}

static struct off_cpu_thread *obtain_thread(struct off_cpu *off_cpu, uint32_t tid)
{
	if (!off_cpu_thread(off_cpu, tid)) {
		map_put(&off_cpu->thread_by_tid, tid, (uint32_t)off_cpu->threads.count);
		VEC_PUSH(&off_cpu->threads, (struct off_cpu_thread){.tid = tid});
	}
	return off_cpu_thread(off_cpu, tid);
}

static int compare_events(const void *a, const void *b)
{
	return COMPARE(((const struct switch_event *)a)->time_ns, ((const struct switch_event *)b)->time_ns);
}

static void gather_events(struct off_cpu *off_cpu)
{
	size_t known = off_cpu->events.count;
	if (off_cpu->source) {
		off_cpu->lost += off_cpu->source->poll(off_cpu->source, &off_cpu->events);
		for (size_t i = known; i < off_cpu->events.count; i++)
			off_cpu->events.items[i].time_ns += (uint64_t)off_cpu->source->clock_offset_ns;
	}
	AUTO_VEC pause_edge_vec edges = pauses_take();
	VEC_EACH(edge, &edges)
		VEC_PUSH(&off_cpu->events, (struct switch_event){.time_ns = edge->time_ns,
								 .kind = edge->begins ? SWITCH_SEIZED : SWITCH_RELEASED,
								 .tid = (uint32_t)edge->tid});
	VEC_SORT(&off_cpu->events, compare_events);
}

uint64_t off_cpu_poll(struct off_cpu *off_cpu, uint64_t origin_ns, uint64_t limit_ns)
{
	uint64_t lost_before = off_cpu->lost;
	gather_events(off_cpu);
	size_t kept = 0;
	VEC_EACH(event, &off_cpu->events) {
		if (event->time_ns > limit_ns)
			off_cpu->events.items[kept++] = *event;
		else if (event->tid) // in a PID namespace, a thread that has been reaped has none
			apply(off_cpu, obtain_thread(off_cpu, event->tid), event,
			      event->time_ns - MIN(origin_ns, event->time_ns));
	}
	off_cpu->events.count = kept;
	if (off_cpu->threads.count >= 2 * off_cpu->swept_count + FEWEST_THREADS_TO_SWEEP)
		drop_dead_threads(off_cpu);
	if (limit_ns - off_cpu->released_ns >= RELEASE_INTERVAL_NS) {
		off_cpu->released_ns = limit_ns;
		release_room(off_cpu);
	}
	return off_cpu->lost - lost_before;
}

bool off_cpu_take(struct off_cpu_thread *thread, uint64_t until_ns, bool moved_on, struct off_cpu_span *span)
{
	assert(off_cpu_peek(thread));
	size_t end = thread->taken + 1;
	*span = *off_cpu_peek(thread);
	for (; span->interrupted && end < thread->spans.count; end++) {
		const struct off_cpu_span *next = &thread->spans.items[end];
		uint64_t out_ns = span->out_ns;
		if (off_cpu_middle_ns(next) > until_ns)
			break;
		if (!next->by_weft && !next->preempted)
			*span = *next;
		span->out_ns = out_ns;
		span->in_ns = next->in_ns;
	}
	if (span->interrupted && !moved_on)
		return false;
	if (span->end_unseen)
		span->in_ns = MIN(span->in_ns, MAX(until_ns, span->woken_ns));
	thread->taken = end;
	return true;
}

void off_cpu_close(struct off_cpu_thread *thread, uint64_t time_ns)
{
	const struct off_cpu_span *open = &thread->open;
	if (open->out_ns)
		VEC_PUSH(&thread->spans, (struct off_cpu_span){.out_ns = open->out_ns,
							       .in_ns = time_ns,
							       .preempted = open->preempted,
							       .by_weft = open->by_weft});
}
