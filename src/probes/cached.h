// Keeps a large module's plan from one recording to the next.
#pragma once

#include "probes/plan.h"

// Solves a module that has been selected from, as if it were alone, or finds that done in its binary's cache. It
// does nothing for a small one. plan_solve() then has only the calls between modules left to see to.
void plan_solve_alone(struct plan *plan);
