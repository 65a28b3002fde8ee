// Keeps the stages of a large module's plan from one recording to the next. All of these do without the cache for a
// small module, or one whose binary has none.
#pragma once

#include "probes/plan.h"

// The survey is what depends on the file alone: its gaps charted, and its hooks found. Loading it also gives the binary
// the functions that charting would have added. Returns false if there is no entry.
bool plan_load_survey(struct plan *plan, struct binary *binary);
void plan_save_survey(struct plan *plan);

// As plan_solve(). The cache keeps the result for just this group, and for each large module as if it were alone, which
// leaves another group only the calls between modules to see to.
void plan_solve_with_cache(const struct plan_member *members, size_t count);
