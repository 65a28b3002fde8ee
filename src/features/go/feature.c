// Go: goroutines, the collector, cgo, and the locks and arguments of Go programs.
#include "code/go/module.h"
#include "features/go/points.h"
#include "features/table.h"

const struct feature go_feature = {
	.name = "go",

	// Recording
	.code = &go_code_hooks,
	.probes = &go_probe_hooks,

	// Reading
};
