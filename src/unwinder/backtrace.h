// Lists the callers. These are behind entry points of arch.h's.
#pragma once

#include "unwinder/abi.h"

enum reason backtrace_visit(trace_function *visit, void *argument, const uint64_t *registers);
int backtrace_store(void **addresses, int capacity, const uint64_t *registers);
