// The scheduler's events from an eBPF program, which also sees who woke a thread. It needs privileges.
#pragma once

#include "kernel/scheduler.h"

struct error *kernel_open_bpf(struct kernel_source **out);
