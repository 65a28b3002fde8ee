// The scheduler: system calls that sleep, and time off the CPU.
#include "features/sched/capture.h"
#include "features/sched/command.h"
#include "features/sched/control.h"
#include "features/sched/options.h"
#include "features/sched/points.h"
#include "features/sched/reading.h"
#include "features/table.h"

const struct feature sched_feature = {
	.name = "sched",

	// Recording
	.probes = &sched_probe_hooks,
	.capture = &sched_capture_hooks,
	.control = &sched_control_hooks,
	.recording = &sched_recording_hooks,

	// Reading
	.model = &sched_model_hooks,
	.query = &sched_query_hooks,
	.commands = &sched_command_hooks,
};
