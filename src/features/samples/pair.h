// Without eBPF, only a thread that stands still shows its Python frames. So ptrace samples the processes that run
// Python, and perf the rest.
#pragma once

#include "features/samples/source.h"

// Takes both over.
struct sampler *pair_create(struct sampler *perf, struct sampler *ptrace);
