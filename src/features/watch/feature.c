// Watching a service for weeks: finding its stalls, keeping each as an incident, and serving metrics.
#include "features/table.h"
#include "features/watch/commands.h"
#include "features/watch/lookout.h"

const struct feature watch_feature = {
	.name = "watch",
	.capture = &watch_capture_hooks,
	.control = &watch_control_hooks,
	.probes = &watch_probe_hooks,
	.commands = &watch_command_hooks,
};
