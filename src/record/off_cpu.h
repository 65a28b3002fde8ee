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
	uint32_t waker_tid;
	char waker_name[16];
};

struct off_cpu_thread {
	struct off_cpu_span open; // its `out_ns` is 0 while the thread runs
	VEC(struct off_cpu_span) spans;
	size_t taken;
};

struct off_cpu {
	struct kernel_source *source; // or NULL
	struct map thread_by_tid;
	VEC(struct off_cpu_thread) threads;
	switch_event_vec events; // later than the last poll's limit
	uint64_t lost;
};

void off_cpu_deinit(struct off_cpu *off_cpu);
// Takes in what happened up to `limit_ns` on the kernel's clock, on which the trace began at `origin_ns`.
void off_cpu_poll(struct off_cpu *off_cpu, uint64_t origin_ns, uint64_t limit_ns);
// NULL if the kernel has said nothing of it. Good until the next poll.
struct off_cpu_thread *off_cpu_thread(const struct off_cpu *off_cpu, uint32_t tid);
