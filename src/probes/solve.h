// Places the probes that have been asked for.
#pragma once

#include "probes/plan.h"

// A process's modules are solved together, since tail calls cross between them.
void plan_solve(const struct plan_member *members, size_t count);

// These are for a plan that has been solved.
bool plan_traces(const struct plan *plan, uint32_t function);
// The indexes of the functions whose exits will be seen after a tail call to them.
void plan_coverage(const struct plan *plan, struct bitmap *coverage);
