// The scheduler: system calls that sleep, and time off the CPU.
#include "features/table.h"

const struct feature sched_feature = {
	.name = "sched",

	// Recording

	// Reading
};
