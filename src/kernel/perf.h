// The scheduler's events from perf's records of context switches, and of page faults that waited.
#pragma once

#include "kernel/scheduler.h"

struct error *kernel_open_perf(struct kernel_source **out);
