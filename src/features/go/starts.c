#include "features/go/starts.h"

#include <ctype.h>

#include "base/prefix.h"
#include "base/units.h"
#include "code/go/functions.h"
#include "code/go/module.h"
#include "code/go/names.h"
#include "features/go/code_arch.h"
#include "features/go/plan.h"

enum {
	MAX_WRAPPERS = 4
};

// The compiler turns `go f(x)` into a closure without arguments, named like any other in the same function.
static bool wraps_call(const struct go_function *function)
{
	const char *last = strrchr(function->name, '.');
	return function->wrapper && last &&
	       (starts_with(last, ".gowrap") || starts_with(last, ".func") || isdigit((unsigned char)last[1]) ||
		strstr(last, "·dwrap·"));
}

static uint32_t unwrap(const struct plan *plan, uint32_t index)
{
	const struct binary *binary = plan->binary;
	if (!binary->functions.items[index].language_record)
		return NO_INDEX;
	struct go_function function = go_function_of(binary, &binary->functions.items[index]);
	size_t length = strlen(function.name), suffix = strlen("-fm");
	// A method value.
	if (length > suffix && !strcmp(function.name + length - suffix, "-fm")) {
		AUTO_FREE char *method = must_strndup(function.name, length - suffix);
		return go_plan_find(plan, method);
	}
	if (!wraps_call(&function))
		return NO_INDEX;
	struct go_indirect_start indirect;
	return binary_function_at(binary,
				  function.wrapped ? function.wrapped : go_code_callee(binary, index, &indirect));
}

uint32_t go_start_function(const struct plan *plan, uint32_t index)
{
	for (unsigned depth = 0; depth < MAX_WRAPPERS; depth++) {
		uint32_t inner = unwrap(plan, index);
		if (inner == NO_INDEX)
			break;
		index = inner;
	}
	return index;
}

static void write_indirect_starts(struct plan *plan)
{
	const struct binary *binary = plan->binary;
	for (uint32_t i = 0; i < binary->functions.count; i++) {
		if (!binary->functions.items[i].language_record)
			continue;
		struct go_function function = go_function_of(binary, &binary->functions.items[i]);
		struct go_indirect_start indirect;
		if (!wraps_call(&function) || function.wrapped || go_code_callee(binary, i, &indirect) ||
		    !indirect.count)
			continue;
		bytes_append(&plan->feature_tables[FEATURE_GO], &indirect, sizeof(indirect));
		go_plan(plan)->header.indirect_count++;
	}
}

static void write_ids(struct plan *plan, pattern_vec *patterns)
{
	AUTO_VEC address_vec ids = {0};
	VEC_EACH(pattern, patterns) {
		uint64_t id;
		if (error_discard(parse_count(pattern->text, &id)))
			continue;
		pattern->matched = pattern->exact = true;
		VEC_PUSH(&ids, id);
	}
	VEC_SORT(&ids, compare_u64);
	bytes_append(&plan->feature_tables[FEATURE_GO], ids.items, ids.count * sizeof(uint64_t));
	go_plan(plan)->header.id_count = (uint32_t)ids.count;
}

static bool start_matches(const struct plan *plan, uint32_t index, pattern_vec *patterns, enum pattern_pass pass)
{
	const struct function *start = &plan->binary->functions.items[go_start_function(plan, index)];
	if (!start->language_record)
		return false;
	const char *name = go_function_of(plan->binary, start).name;
	const char *alias = strcmp(name, GO_MAIN_START) == 0 ? GO_MAIN_ALIAS : name;
	return patterns_visit(patterns, pass, name, alias);
}

static void write_starts(struct plan *plan, pattern_vec *patterns)
{
	const struct binary *binary = plan->binary;
	for (enum pattern_pass pass = 0; patterns_need_pass(patterns, pass); pass++) {
		for (uint32_t i = 0; i < binary->functions.count; i++) {
			if (!start_matches(plan, i, patterns, pass))
				continue;
			bytes_append(&plan->feature_tables[FEATURE_GO], &binary->functions.items[i].address,
				     sizeof(uint64_t));
			go_plan(plan)->header.start_count++;
		}
	}
}

static void write_labels(struct plan *plan, const pattern_vec *labels)
{
	byte_vec *table = &plan->feature_tables[FEATURE_GO];
	size_t before = table->count;
	VEC_EACH(label, labels) {
		size_t start = table->count;
		bytes_string(table, label->text);
		table->items[start + strcspn(label->text, "=")] = 0;
	}
	go_plan(plan)->header.labels_size = (uint32_t)(table->count - before);
}

void go_tables_write(struct plan *plan, struct goroutine_choice *choice)
{
	struct go_plan *go = go_plan(plan);
	byte_vec *table = &plan->feature_tables[FEATURE_GO];
	go->header.layout = go_module(plan->binary)->layout;
	VEC_EXTEND_TO(table, sizeof(go->header));
	write_indirect_starts(plan);
	if (goroutine_choice_is_made(choice)) {
		go->header.by_identity = choice->goroutines.count > 0;
		write_ids(plan, &choice->goroutines);
		write_starts(plan, &choice->goroutines);
		write_labels(plan, &choice->labels);
	}
	memcpy(table->items, &go->header, sizeof(go->header));
}
