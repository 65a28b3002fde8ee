// Merges each thread's spans off the CPU into its own events, so that readers see one stream.
#pragma once

#include "capture/hooks.h"

extern const struct capture_hooks sched_capture_hooks;

struct syscall_listener;

void sched_set_listener(struct sink *sink, struct syscall_listener *listener);
struct off_cpu *sched_off_cpu(struct sink *sink);
