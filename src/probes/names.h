// The names by which a module's functions are matched and shown.
#pragma once

#include "probes/plan.h"

// Names an ifunc's implementations after it. Call before asking for names.
void plan_name_ifuncs(struct plan *plan);
// Appends the function's raw names, the one to show first.
void plan_function_names(const struct plan *plan, uint32_t function, string_vec *names);
// Unless it has been given one already.
void plan_show_name(struct plan *plan, uint32_t function, const char *name);
