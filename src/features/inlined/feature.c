// -F for a function that exists only inlined in others: probes where each of its copies begins and ends.
#include "features/inlined/capture.h"
#include "features/inlined/points.h"

const struct feature inlined_feature = {
	.name = "inlined",
	.probes = &inlined_probe_hooks,
	.capture = &inlined_capture_hooks,
};
