// Stack samples: where each thread was on the CPU, with or without probes.
#include "features/samples/capture.h"
#include "features/samples/commands.h"
#include "features/samples/control.h"
#include "features/samples/options.h"
#include "features/samples/points.h"
#include "features/table.h"

const struct feature samples_feature = {
	.name = "samples",
	.probes = &samples_probe_hooks,
	.capture = &samples_capture_hooks,
	.control = &samples_control_hooks,
	.recording = &samples_recording_hooks,
	.commands = &samples_command_hooks,
};
