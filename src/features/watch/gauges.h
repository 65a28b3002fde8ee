// Turns what the drain sees into metrics. The drain's lock is held.
#pragma once

#include "control/session.h"
#include "features/sched/listener.h"
#include "features/watch/metrics.h"

struct function_gauge {
	struct series *durations, *cpu; // or NULL
	uint64_t sampled_ns;            // until it has the second
};

struct lock_wait {
	struct series *series; // or NULL
	uint64_t since_ns;
};

// It starts zeroed, but for the first two.
struct gauges {
	struct metrics *metrics;
	struct session *session;
	VEC(struct function_gauge) functions;
	VEC(struct series *) locks;
	VEC(struct lock_wait) lock_waits; // by thread
	struct series *other_cpu;
	uint64_t sampled_ns, syscalls, measured_events;
};

void gauges_deinit(struct gauges *gauges);
// Of a function that is kept.
void gauges_add_call(struct gauges *gauges, const struct call *call);
// `function` may be NO_INDEX.
void gauges_add_sample(struct gauges *gauges, uint32_t function, uint64_t ns);
void gauges_begin_syscall(struct gauges *gauges, const struct transcriber *at, const struct heard_syscall *call);
void gauges_end_syscall(struct gauges *gauges, uint32_t thread, uint64_t time_ns);
// `kind` is the runtime's word for it.
void gauges_add_task_wait(struct gauges *gauges, const char *kind, uint64_t ns);
// Brings the totals of the whole recording up to date.
void gauges_measure(struct gauges *gauges);
