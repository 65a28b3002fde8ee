// Turns the points in Go's semaphores and channels into steps of locks.
#pragma once

#include "capture/transcript.h"

// As the capture hook.
bool go_translate_lock(const struct transcriber *at, struct raw_point point, struct point_event *event);
