// What is kept about a Go module besides its functions' own probes.
#pragma once

#include "base/map.h"
#include "features/go/runtime.h"
#include "features/table.h"
#include "probes/plan.h"

struct go_plan {
	struct go_tables header; // of the feature's table in the stub area
	struct map by_name;      // the functions, without adapters, by the hash of their names
	struct map inlined;      // likewise, where that could include large ones
};

// NULL without Go code.
static inline struct go_plan *go_plan(const struct plan *plan)
{
	return plan->features[FEATURE_GO];
}

// NO_INDEX if it has none, or has inlined it everywhere.
static inline uint32_t go_plan_find(const struct plan *plan, const char *name)
{
	return map_get(&go_plan(plan)->by_name, hash_string(name));
}
