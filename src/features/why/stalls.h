// One stall delays many calls. This puts first the call that tells most about each.
#pragma once

#include "features/why/explanation.h"

// The calls are in order, worst first. Afterwards each stall has one call, in that order, before all the others.
void stalls_order(explanation_vec *calls, const struct history *history, const struct paths *paths);
