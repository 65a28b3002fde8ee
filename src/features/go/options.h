// --goroutine, --label and --cgo, as options for recording.
#pragma once

#include "cli/recording_hooks.h"

extern const struct recording_hooks go_recording_hooks;
