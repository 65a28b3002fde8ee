// Turns the points around system calls into a trace's events.
#pragma once

#include "capture/transcript.h"

// As the capture hook.
bool syscalls_translate(const struct transcriber *at, struct raw_point point, struct point_event *event);
bool syscalls_are_open(const struct transcriber *at);
// The thread has slept. If that was in a system call that was restarted, returns true and its new beginning.
bool syscalls_restart(const struct transcriber *at, struct point_event *event);
// The kernel has counted a stop by weft among the thread's sleeps.
void syscalls_discount_sleep(const struct transcriber *at);
