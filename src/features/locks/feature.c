// Locks: who waited for which, who held it, and in what order they were taken.
#include "features/table.h"

const struct feature locks_feature = {
	.name = "locks",

	// Recording

	// Reading
};
