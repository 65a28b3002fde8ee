// Turns the points in the C library's lock functions into a trace's events.
#pragma once

#include "capture/hooks.h"

extern const struct capture_hooks locks_capture_hooks;
