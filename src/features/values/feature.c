// Values: arguments, results and static probes, and the conditions on them.
#include "features/table.h"
#include "features/values/capture.h"
#include "features/values/control.h"
#include "features/values/options.h"
#include "features/values/points.h"
#include "features/values/reading.h"
#include "features/values/records.h"
#include "features/values/sql.h"

const struct feature values_feature = {
	.name = "values",

	// Recording
	.probes = &value_probe_hooks,
	.capture = &values_capture_hooks,
	.control = &values_control_hooks,
	.recording = &values_recording_hooks,

	// Reading
	.trace = &values_trace_hooks,
	.model = &values_model_hooks,
	.present = &values_present_hooks,
	.query = &values_query_hooks,
	.commands = &values_command_hooks,
};
