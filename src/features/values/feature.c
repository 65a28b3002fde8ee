// Values: arguments, results and static probes, and the conditions on them.
#include "features/table.h"
#include "features/values/points.h"

const struct feature values_feature = {
	.name = "values",

	// Recording
	.probes = &value_probe_hooks,

	// Reading
};
