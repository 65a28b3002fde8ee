// The points that capture a call's arguments and results, for --args and --when. These are hooks of probes/.
#pragma once

#include "probes/plan.h"

// `option` is a struct value_request. Returns false if the function is not to be traced, because the condition cannot
// be tested on it.
bool call_points_add(struct plan *plan, uint32_t function, const void *option);
// After the last of a module's functions.
void call_points_finish(struct plan *plan);
// Makes the returns of `to` capture the result of `from`.
bool call_points_pass_on(const struct plan *from_plan, uint32_t from, struct plan *to_plan, uint32_t to);
// Makes the function record every exit.
bool call_points_unguard_exits(struct plan *plan, uint32_t function);
