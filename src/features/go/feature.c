// Go: goroutines, the collector, cgo, and the locks and arguments of Go programs.
#include "code/go/module.h"
#include "features/go/capture.h"
#include "features/go/control.h"
#include "features/go/options.h"
#include "features/go/points.h"
#include "features/go/reading.h"
#include "features/go/sql.h"
#include "features/table.h"

const struct feature go_feature = {
	.name = "go",

	// Recording
	.code = &go_code_hooks,
	.probes = &go_probe_hooks,
	.capture = &go_capture_hooks,
	.control = &go_control_hooks,
	.recording = &go_recording_hooks,

	// Reading
	.model = &go_model_hooks,
	.present = &go_present_hooks,
	.query = &go_query_hooks,
	.commands = &go_command_hooks,
};
