// Locks: who waited for which, who held it, and in what order they were taken.
#include "features/locks/points.h"
#include "features/table.h"

const struct feature locks_feature = {
	.name = "locks",

	// Recording
	.probes = &lock_probe_hooks,

	// Reading
};
