// Locks: who waited for which, who held it, and in what order they were taken.
#include "features/locks/capture.h"
#include "features/locks/command.h"
#include "features/locks/options.h"
#include "features/locks/points.h"
#include "features/locks/reading.h"
#include "features/locks/records.h"
#include "features/table.h"

const struct feature locks_feature = {
	.name = "locks",

	// Recording
	.probes = &lock_probe_hooks,
	.capture = &locks_capture_hooks,
	.control = &locks_control_hooks,
	.recording = &locks_recording_hooks,

	// Reading
	.trace = &locks_trace_hooks,
	.model = &locks_model_hooks,
	.present = &locks_present_hooks,
	.query = &locks_query_hooks,
	.commands = &locks_command_hooks,
};
