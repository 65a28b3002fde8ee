// The beginning and the end of a plan.
#pragma once

#include "probes/plan.h"

// Finds the hooks that the module needs whatever is traced, and lets features recognise it. The binary must outlive
// the plan, and may gain functions.
struct plan *plan_create(struct binary *binary, struct selection *selection);
// Adds the points that the features' settings ask for.
void plan_add_feature_points(struct plan *plan, struct selection *selection);
void plan_destroy(struct plan *plan);
