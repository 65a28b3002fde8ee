// What is kept about a Go module besides its functions' own probes.
#pragma once

#include "base/map.h"
#include "features/go/runtime.h"
#include "features/table.h"
#include "probes/plan.h"
#include "protocol/points.h"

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

// The word of a point in this module's runtime.
static inline uint32_t go_point_word(const struct plan *plan, uint32_t id)
{
	return POINT_WORD(id, go_plan(plan)->header.tag);
}

// NO_INDEX if it has none, or has inlined it everywhere.
static inline uint32_t go_plan_find(const struct plan *plan, const char *name)
{
	return map_get(&go_plan(plan)->by_name, hash_string(name));
}
