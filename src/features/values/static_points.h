// The points at static probes, for --usdt.
#pragma once

#include "probes/plan.h"

void static_points_add(struct plan *plan, struct selection *selection);
