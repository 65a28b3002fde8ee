// Turns the points around system calls into a trace's events.
#pragma once

#include "capture/transcript.h"

// As the capture hook.
bool syscalls_translate(const struct transcriber *at, struct raw_point point, struct point_event *event);
bool syscalls_are_open(const struct transcriber *at);
bool syscalls_last_was_join(const struct transcriber *at);
// The thread has slept. If that was in a system call that was restarted, returns true and its new beginning.
bool syscalls_note_sleep(const struct transcriber *at, struct point_event *event);
// Whether the thread is in a call that began without a stack, and has not been given one.
bool syscalls_await_stack(const struct transcriber *at);
// Takes the call's stack from the slot that is read next, if that has it. The slot's values have been gathered.
void syscalls_foresee(const struct transcriber *at, uint32_t word, uint32_t sp);
// The stack that the call was given after it began, or 0.
uint32_t syscalls_late_stack(const struct transcriber *at);
// The kernel has counted a stop by weft among the thread's sleeps.
void syscalls_discount_sleep(const struct transcriber *at);
// The thread that has the mutex which this one waits for, by our number; or 0 if that cannot be told.
uint32_t syscalls_find_holder(const struct transcriber *at);
// Begins the thread's call again, with all that is known of it: its beginning may have left the window.
void syscalls_add_standing(const struct transcriber *at, struct standing *standing);
