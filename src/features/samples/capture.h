// Writes samples among their threads' other events, in order of time.
#pragma once

#include "capture/hooks.h"

extern const struct capture_hooks samples_capture_hooks;
