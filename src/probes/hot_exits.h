// Makes probes do less, to keep a recording within its budget.
#pragma once

#include "probes/plan.h"

// Makes a traced function's probes do less, within the same layout. Call plan_review_exits() after a batch of these.
void plan_demote(struct plan *plan, uint32_t function, enum probe_mode mode);
// Silent exits cost something at every call, and nothing counts that. So once functions are unpatched, this takes them
// from what those tail-call, and from the implementations of ifuncs. Cold parts follow their functions.
void plan_drop_hot_exits(const struct plan_member *members, size_t count);
