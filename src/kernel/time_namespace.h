// A time namespace shifts CLOCK_MONOTONIC for its processes. The kernel's own events are never shifted.
#pragma once

#include <sys/types.h>

#include "base/error.h"

// How far the process's CLOCK_MONOTONIC is ahead of the kernel's.
struct error *time_namespace_offset(pid_t pid, int64_t *offset_ns);
// How far it is ahead of weft's.
struct error *time_namespace_lead(pid_t pid, int64_t *lead_ns);
