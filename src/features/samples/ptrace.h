// Samples that need no permission beyond what tracing does: a thread of weft's stops one running thread at a time.
//
// A stop would cut a system call short, so this needs guards on those, and sees only processes that have probes.
#pragma once

#include "features/samples/source.h"

// About what a sample costs in a virtual machine: the thread's pause, and the recorder's work to make it.
#define PTRACE_PAUSE_NS UINT64_C(18000)
#define PTRACE_WORK_NS UINT64_C(25000)

struct sampler *ptrace_sampler_open(const struct sampler_settings *settings);
