// One delay holds up many calls. This puts first the call that tells most about each.
#pragma once

#include "features/why/explanation.h"

// The calls are in order, worst first. Afterwards each delay has one call, in that order, before all the others.
// Those of idle event loops come last among them.
void echoes_order(explanation_vec *calls, const struct history *history, const struct paths *paths);
