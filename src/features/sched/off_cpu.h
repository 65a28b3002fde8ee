// Joins the kernel's switches into spans off the CPU, which wait to be merged into their threads' events.
// The drain's lock is held.
#pragma once

#include "base/map.h"
#include "kernel/scheduler.h"

// On the trace's timeline.
struct off_cpu_span {
	uint64_t out_ns, in_ns;
	uint64_t woken_ns; // 0 if unknown
	bool preempted, has_waker;
	bool in_fault;
	bool throttled;   // its cgroup had no CPU time left
	bool end_unseen;  // the kernel did not report its return to the CPU, so `in_ns` is only a bound
	bool by_weft;     // it began while weft had the thread under ptrace
	bool interrupted; // a sleep that weft broke into, and that goes on once the thread is released
	uint32_t waker_tid;
	uint32_t left_core_plus_one, core_plus_one; // the second is the one that it returned to
	char waker_name[16];
	char rival_name[16]; // of the thread that it took that over from
};

struct off_cpu_thread {
	uint32_t tid;
	bool seized;
	struct off_cpu_span open; // its `out_ns` is 0 while the thread runs
	VEC(struct off_cpu_span) spans;
	size_t taken;
};

struct off_cpu {
	struct kernel_source *source; // or NULL
	struct map thread_by_tid;
	VEC(struct off_cpu_thread) threads;
	size_t swept_count;      // of threads, when the dead were last dropped
	uint64_t released_ns;    // when unused room for spans was last freed
	uint64_t written_ns;     // the trace has the spans of every traced thread up to here
	switch_event_vec events; // later than the last poll's limit
	uint64_t lost;
};

void off_cpu_deinit(struct off_cpu *off_cpu);
// Takes in what happened up to `limit_ns` on weft's clock, on which the trace began at `origin_ns`. Without a source,
// the only spans are weft's own pauses. Returns how many events and spans have been lost.
uint64_t off_cpu_poll(struct off_cpu *off_cpu, uint64_t origin_ns, uint64_t limit_ns);
// NULL if the kernel has said nothing of it. Good until the next poll.
struct off_cpu_thread *off_cpu_thread(const struct off_cpu *off_cpu, uint32_t tid);

// The oldest span that has not been taken, or NULL. `thread` may be NULL.
static inline const struct off_cpu_span *off_cpu_peek(const struct off_cpu_thread *thread)
{
	return thread && thread->taken < thread->spans.count ? &thread->spans.items[thread->taken] : NULL;
}

static inline uint64_t off_cpu_middle_ns(const struct off_cpu_span *span)
{
	// The two clocks agree better than this.
	const uint64_t margin_ns = 10000;
	if (span->end_unseen)
		return MIN(MAX(span->woken_ns, span->out_ns + margin_ns), span->in_ns);
	return (span->out_ns + span->in_ns) / 2;
}

// Some kernels do not report a switch away from certain tasks of their own. So a thread that has been woken may be
// running unannounced. This gives that sleep as a span without an end, or returns false if there is none.
bool off_cpu_peek_woken(const struct off_cpu_thread *thread, struct off_cpu_span *span);
// Ends that sleep, now that the thread is known to have run by this time.
void off_cpu_end_woken(struct off_cpu_thread *thread, uint64_t time_ns);

// Takes that span, joined with the rest of its sleep if weft interrupted it. `moved_on` says that the thread did
// something else at `until_ns`. Otherwise the rest may be yet to come, and then this returns false.
bool off_cpu_take(struct off_cpu_thread *thread, uint64_t until_ns, bool moved_on, struct off_cpu_span *span);
// Ends the span that is open, if there is one, as the recording ends.
void off_cpu_close(struct off_cpu_thread *thread, uint64_t time_ns);
