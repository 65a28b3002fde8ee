// How the core's readers learn of waits for locks.
#pragma once

#include "model/hooks.h"
#include "present/hooks.h"
#include "query/hooks.h"

extern const struct model_hooks locks_model_hooks;
extern const struct present_hooks locks_present_hooks;
extern const struct query_hooks locks_query_hooks;
