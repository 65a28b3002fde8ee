// The code of the probes around a system call under a budget. The machine's folder implements this.
#pragma once

#include "layout/point.h"

// For both points. The one before captures the call's number and first two arguments, and the one after nothing.
extern const struct custom_probe_ops QUICK_SYSCALL_PROBE_OPS;
