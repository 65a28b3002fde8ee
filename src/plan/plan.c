#include "plan/plan.h"

#include <inttypes.h>

#include "plan/decode.h"
#include "plan/go.h"

static void add_known_landmarks(struct plan *plan)
{
	VEC_EACH(pointer, &plan->binary->code_pointers)
		bitmap_add(plan->binary->fixed_address ? &plan->landmarks.numbers : &plan->landmarks.pins, *pointer);
	VEC_EACH(symbol, &plan->binary->symbols) {
		if (symbol->kind == SYMBOL_DATA)
			bitmap_fill(&plan->landmarks.guards, symbol->address, symbol->address + MAX(symbol->size, 1),
				    true);
		else if (symbol->kind == SYMBOL_LABEL && !symbol->local)
			bitmap_add(&plan->landmarks.pins, symbol->address);
	}
}

static void find_hooks(struct plan *plan, const address_vec *candidates)
{
	const struct binary *binary = plan->binary;
	VEC_EACH(address, candidates)
		plan_want(plan, binary_function_at(binary, *address));
	plan_decode(plan);
	VEC_EACH(address, candidates) {
		uint32_t index = binary_function_at(binary, *address);
		bool known = index != NO_INDEX && code_covers(&plan->functions[index].code,
							      *address - binary->functions.items[index].address);
		if (!known && !plan->hazard && code_guess_hook(binary, *address) == GUESS_VITAL_HOOK)
			plan->hazard = must_format("%s starts threads or sets signal handlers at 0x%" PRIx64
						   ", in code that has neither a symbol nor an unwind entry",
						   binary->name, *address);
	}
}

// A stripped musl has no unwind entries, and names only what it exports. Its hooks lie between the known functions.
static void chart_around(struct binary *binary, uint64_t address)
{
	uint32_t index = binary_function_at(binary, address);
	uint64_t start = binary_code_range(binary, address)->start;
	if (index != NO_INDEX) {
		const struct function *before = &binary->functions.items[index];
		if (address - before->address < before->size)
			return;
		AUTO(code_deinit) struct code code;
		code_decode(binary, index, &(struct landmarks){0}, &code);
		start = before->address + MAX(MAX(code_extent(&code), before->size), 1);
	}
	if (start <= address)
		binary_add_uncharted(binary, start);
}

struct plan *plan_create(struct binary *binary, struct goroutine_choice *choice)
{
	AUTO_VEC address_vec candidates = {0};
	code_scan_hooks(binary, &candidates);
	VEC_EACH(address, &candidates)
		if (code_guess_hook(binary, *address) != GUESS_NO_HOOK)
			chart_around(binary, *address);
	struct plan *plan = NEW(struct plan);
	plan->binary = binary;
	plan->functions = NEW_ARRAY(struct function_plan, binary->functions.count);
	struct bitmap *bitmaps[] = {
		&plan->landmarks.roots,  &plan->landmarks.cases, &plan->landmarks.pins, &plan->landmarks.numbers,
		&plan->landmarks.guards, &plan->spare.free,      &plan->decoded};
	for (size_t i = 0; i < ARRAY_SIZE(bitmaps); i++)
		bitmap_init(bitmaps[i], binary->code_start, binary->code_end - binary->code_start);
	for (size_t i = 0; i < binary->functions.count; i++) {
		plan->functions[i].fragment = binary->functions.items[i].fragment;
		if (binary->functions.items[i].uncharted)
			plan->functions[i].problem = "has no known bounds";
		else if (binary->functions.items[i].in_blob)
			plan->functions[i].problem = "is in a block of code that the program may copy";
	}
	add_known_landmarks(plan);
	find_hooks(plan, &candidates);
	if (binary->text_relocations)
		plan->untraceable = "is in a file whose code the loader rewrites";
	else if (binary->go)
		go_plan_create(plan, choice);

	// Loaders call this empty function so that debuggers can watch libraries come and go.
	uint64_t hook = binary_dynamic_symbol(binary, "_dl_debug_state");
	// A static program that can dlopen has a loader inside it.
	VEC_EACH(symbol, &binary->symbols)
		if (!hook && !binary->interpreter && !binary->soname && !strcmp(symbol->name, "_dl_debug_state"))
			hook = symbol->address;
	plan->loader_hook = hook ? binary_function_at(binary, hook) : NO_INDEX;
	if (plan->loader_hook != NO_INDEX) {
		plan_want(plan, plan->loader_hook);
		plan->functions[plan->loader_hook].stale = true;
		plan->functions[plan->loader_hook].problem = "is where weft watches libraries being loaded";
	}
	return plan;
}

void plan_destroy(struct plan *plan)
{
	if (!plan)
		return;
	for (size_t i = 0; i < plan->binary->functions.count; i++) {
		code_deinit(&plan->functions[i].code);
		layout_deinit(&plan->functions[i].layout);
		free(plan->functions[i].shown_name);
		if (plan->functions[i].points)
			VEC_FREE(plan->functions[i].points);
		free(plan->functions[i].points);
	}
	bitmap_deinit(&plan->landmarks.roots);
	bitmap_deinit(&plan->landmarks.cases);
	bitmap_deinit(&plan->landmarks.pins);
	bitmap_deinit(&plan->landmarks.numbers);
	bitmap_deinit(&plan->landmarks.guards);
	bitmap_deinit(&plan->spare.free);
	bitmap_deinit(&plan->decoded);
	VEC_FREE(&plan->undecoded);
	VEC_FREE(&plan->ifunc_names);
	VEC_FREE(&plan->exports);
	go_plan_destroy(plan->go);
	VEC_FREE(&plan->unwind_table);
	free(plan->functions);
	free(plan->hazard);
	free(plan);
}

void plan_select(struct plan *plan, uint32_t index)
{
	struct function_plan *function = &plan->functions[index];
	if (function->selected || plan->binary->functions.items[index].adapter)
		return;
	function->selected = true;
	if (plan->untraceable)
		function->problem = plan->untraceable;
	else
		plan_want(plan, index);
}

void plan_add_point(struct plan *plan, uint32_t index, struct point point, bool vital)
{
	struct function_plan *function = &plan->functions[index];
	plan_want(plan, index);
	plan_decode(plan);
	if (!function->points)
		function->points = NEW(point_vec);
	VEC_PUSH(function->points, point);
	function->stale = function->code.has_hooks = true;
	function->code.has_vital_hooks |= vital;
	plan->has_vital_hooks |= vital;
}

void plan_exclude(struct plan *plan, uint32_t index, const char *reason)
{
	struct function_plan *function = &plan->functions[index];
	plan_want(plan, index);
	plan_decode(plan);
	function->stale |= function->code.problem != reason;
	function->code.problem = function->problem = reason;
}

bool plan_traces(const struct plan *plan, uint32_t index)
{
	const struct function_plan *function = &plan->functions[index];
	return function->selected && !function->fragment && (!function->problem || function->borrowed);
}

void plan_coverage(const struct plan *plan, struct bitmap *coverage)
{
	bitmap_init(coverage, 0, plan->binary->functions.count);
	for (uint32_t i = 0; i < plan->binary->functions.count; i++)
		if (plan->functions[i].exits != EXITS_UNPROBED && !plan->functions[i].blind)
			bitmap_add(coverage, i);
}

static int compare_ifunc_names(const void *left, const void *right)
{
	const struct ifunc_name *a = left, *b = right;
	return a->function != b->function ? COMPARE(a->function, b->function) : COMPARE(a->symbol, b->symbol);
}

void plan_name_ifuncs(struct plan *plan)
{
	AUTO_VEC index_vec candidates = {0};
	plan->ifunc_names.count = 0;
	for (uint32_t i = 0; i < plan->binary->symbols.count; i++) {
		const struct symbol *symbol = &plan->binary->symbols.items[i];
		candidates.count = 0;
		if (symbol->kind == SYMBOL_RESOLVER)
			plan_ifunc_candidates(plan, symbol->address, &candidates);
		VEC_EACH(candidate, &candidates)
			VEC_PUSH(&plan->ifunc_names, (struct ifunc_name){*candidate, i});
	}
	VEC_SORT(&plan->ifunc_names, compare_ifunc_names);
}

static void add_name(string_vec *names, size_t first, char *name)
{
	for (size_t i = first; i < names->count && i < first + 32; i++) {
		if (!strcmp(names->items[i], name)) {
			free(name);
			return;
		}
	}
	VEC_PUSH(names, name);
}

static void add_ifunc_names(const struct plan *plan, uint32_t index, bool public, string_vec *names, size_t first)
{
	size_t end = COUNT_UP_TO(plan->ifunc_names.items, plan->ifunc_names.count, function, index), begin = end;
	while (begin && plan->ifunc_names.items[begin - 1].function == index)
		begin--;
	for (size_t i = begin; i < end; i++) {
		const char *name = plan->binary->symbols.items[plan->ifunc_names.items[i].symbol].name;
		if ((name[0] != '_') == public)
			add_name(names, first, must_strdup(name));
	}
}

void plan_function_names(const struct plan *plan, uint32_t index, string_vec *names)
{
	const struct binary *binary = plan->binary;
	const struct function *function = &binary->functions.items[index];
	size_t first = names->count;
	if (plan->functions[index].shown_name)
		VEC_PUSH(names, must_strdup(plan->functions[index].shown_name));
	add_ifunc_names(plan, index, true, names, first);
	add_ifunc_names(plan, index, false, names, first);
	add_name(names, first, binary_function_symbol(binary, function));
	for (size_t i = 1; i < binary_alias_count(binary, function); i++) {
		const struct symbol *alias = &binary->symbols.items[function->symbol + i];
		if (alias->kind != SYMBOL_RESOLVER)
			add_name(names, first, must_strdup(alias->name));
	}
}
