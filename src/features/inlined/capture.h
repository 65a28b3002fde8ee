// Turns the points around inlined copies into calls.
#pragma once

#include "capture/hooks.h"

extern const struct capture_hooks inlined_capture_hooks;
