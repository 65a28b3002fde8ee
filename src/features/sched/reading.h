// How the core's readers learn of time off the CPU.
#pragma once

#include "model/hooks.h"
#include "query/hooks.h"

extern const struct model_hooks sched_model_hooks;
extern const struct query_hooks sched_query_hooks;
