// Values: arguments, results and static probes, and the conditions on them.
#include "features/table.h"

const struct feature values_feature = {
	.name = "values",

	// Recording

	// Reading
};
