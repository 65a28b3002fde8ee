#include "record/off_cpu.h"

enum {
	// For a thread that has no events of its own to merge them into.
	MAX_WAITING_SPANS = 1 << 16
};

void off_cpu_deinit(struct off_cpu *off_cpu)
{
	if (off_cpu->source)
		off_cpu->source->destroy(off_cpu->source);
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
	size_t waiting = thread->spans.count - thread->taken, dropped = waiting >= MAX_WAITING_SPANS ? waiting / 2 : 0;
	off_cpu->lost += dropped;
	thread->taken += dropped;
	if (!thread->taken || thread->taken < waiting - dropped)
		return;
	thread->spans.count = waiting - dropped;
	memmove(thread->spans.items, thread->spans.items + thread->taken, VEC_BYTES(&thread->spans));
	thread->taken = 0;
}

static void apply(struct off_cpu *off_cpu, struct off_cpu_thread *thread, const struct switch_event *event,
		  uint64_t time_ns)
{
	struct off_cpu_span *span = &thread->open;
	if (event->kind == SWITCH_WOKEN) {
		// It may be woken just before it has left the CPU.
		span->woken_ns = time_ns;
		span->has_waker = true;
		span->waker_tid = event->waker_tid;
		memcpy(span->waker_name, event->waker_name, sizeof(span->waker_name) - 1);
	} else if (event->kind != SWITCH_RAN) {
		span->out_ns = time_ns;
		span->preempted = event->kind == SWITCH_PREEMPTED;
		span->has_waker &= !span->preempted;
		span->woken_ns = span->preempted || span->woken_ns ? time_ns : 0;
	} else {
		span->in_ns = time_ns;
		make_room(off_cpu, thread);
		if (span->out_ns)
			VEC_PUSH(&thread->spans, *span);
		*span = (struct off_cpu_span){0};
	}
}

static int compare_events(const void *a, const void *b)
{
	return COMPARE(((const struct switch_event *)a)->time_ns, ((const struct switch_event *)b)->time_ns);
}

void off_cpu_poll(struct off_cpu *off_cpu, uint64_t origin_ns, uint64_t limit_ns)
{
	if (!off_cpu->source)
		return;
	off_cpu->lost += off_cpu->source->poll(off_cpu->source, &off_cpu->events);
	VEC_SORT(&off_cpu->events, compare_events);
	size_t kept = 0;
	VEC_EACH(event, &off_cpu->events) {
		if (event->time_ns > limit_ns) {
			off_cpu->events.items[kept++] = *event;
			continue;
		}
		if (!off_cpu_thread(off_cpu, event->tid)) {
			map_put(&off_cpu->thread_by_tid, event->tid, (uint32_t)off_cpu->threads.count);
			VEC_PUSH(&off_cpu->threads, (struct off_cpu_thread){0});
		}
		apply(off_cpu, off_cpu_thread(off_cpu, event->tid), event,
		      event->time_ns - MIN(origin_ns, event->time_ns));
	}
	off_cpu->events.count = kept;
}
