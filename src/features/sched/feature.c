// The scheduler: system calls that sleep, and time off the CPU.
#include "features/sched/points.h"
#include "features/table.h"

const struct feature sched_feature = {
	.name = "sched",

	// Recording
	.probes = &sched_probe_hooks,

	// Reading
};
