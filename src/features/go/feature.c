// Go: goroutines, the collector, cgo, and the locks and arguments of Go programs.
#include "features/table.h"

const struct feature go_feature = {
	.name = "go",

	// Recording

	// Reading
};
