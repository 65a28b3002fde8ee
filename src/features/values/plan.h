// What is kept about the values that a module's probes capture.
#pragma once

#include "features/table.h"
#include "features/values/placing.h"
#include "probes/plan.h"

struct function_values {
	shape_vec arguments, results;
};

struct value_plan {
	language_vec languages;
	struct enumerations enumerations;
	VEC(struct function_values *) functions;
	// Those of its static probes. The feature's table in the stub area has room for their addresses in the process.
	address_vec semaphores;
	struct placer placer; // in use while functions are selected
};

// NULL if the module has none.
static inline struct value_plan *value_plan(const struct plan *plan)
{
	return plan->features[FEATURE_VALUES];
}

struct value_plan *value_plan_obtain(struct plan *plan);
void value_plan_destroy(void *values);
// For a feature that knows a language, as it recognises the module.
void value_plan_add_language(struct plan *plan, const struct value_language *language);
// That of the function, or NULL for C's convention.
const struct value_language *value_plan_language(const struct plan *plan, uint32_t function);
// Or NULL. Any thread may ask.
const struct function_values *value_plan_function(const struct plan *plan, uint32_t function);
struct function_values *value_plan_obtain_function(struct plan *plan, uint32_t function);
// Unless it has that one already.
void value_plan_add_semaphore(struct plan *plan, uint64_t address);
