#include "features/values/plan.h"

#include "features/values/dwarf_types.h"
#include "probes/store.h"

struct value_plan *value_plan_obtain(struct plan *plan)
{
	if (value_plan(plan))
		return value_plan(plan);
	struct value_plan *values = NEW(struct value_plan);
	values->placer = (struct placer){
		.binary = plan->binary, .enumerations = &values->enumerations, .languages = &values->languages};
	plan->features[FEATURE_VALUES] = values;
	return values;
}

void value_plan_destroy(void *state)
{
	struct value_plan *values = state;
	VEC_EACH(function, &values->functions) {
		shapes_deinit(&(*function)->arguments);
		shapes_deinit(&(*function)->results);
		free(*function);
	}
	VEC_FREE(&values->functions);
	VEC_FREE(&values->languages);
	VEC_FREE(&values->semaphores);
	enumerations_deinit(&values->enumerations);
	free(values);
}

void value_plan_add_language(struct plan *plan, const struct value_language *language)
{
	struct value_plan *values = value_plan_obtain(plan);
	VEC_PUSH(&values->languages, language);
}

const struct value_language *value_plan_language(const struct plan *plan, uint32_t function)
{
	const struct value_plan *values = value_plan(plan);
	return values ? language_of_function(&values->languages, plan->binary, function) : NULL;
}

const struct function_values *value_plan_function(const struct plan *plan, uint32_t function)
{
	const struct function_extras *extras = plan_extras(plan, function);
	return extras ? extras->features[FEATURE_VALUES] : NULL;
}

struct function_values *value_plan_obtain_function(struct plan *plan, uint32_t function)
{
	struct function_extras *extras = plan_obtain_extras(plan, function);
	if (!extras->features[FEATURE_VALUES]) {
		struct value_plan *values = value_plan_obtain(plan);
		VEC_PUSH(&values->functions, NEW(struct function_values));
		extras->features[FEATURE_VALUES] = VEC_LAST(&values->functions);
	}
	return extras->features[FEATURE_VALUES];
}

void value_plan_add_semaphore(struct plan *plan, uint64_t address)
{
	address_vec *semaphores = &value_plan_obtain(plan)->semaphores;
	VEC_EACH(semaphore, semaphores)
		if (*semaphore == address)
			return;
	VEC_PUSH(semaphores, address);
	VEC_EXTEND_TO(&plan->feature_tables[FEATURE_VALUES], VEC_BYTES(semaphores));
}
