#include "probes/plan.h"

#include <inttypes.h>

#include "code/sequences.h"
#include "features/go/plan.h"
#include "probes/chart.h"
#include "probes/decode.h"
#include "probes/store.h"
#include "protocol/pool.h"

static void add_known_landmarks(struct plan *plan)
{
	bitmap_add(&plan->landmarks.roots, plan->binary->entry);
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

static void protect_sequences(struct plan *plan)
{
	struct landmarks *landmarks = &plan->landmarks;
	VEC_EACH(sequence, &plan->binary->sequences) {
		// The instruction before arms it, and the kernel disarms it for a thread that it finds anywhere else.
		bitmap_fill(&landmarks->guards, sequence->start - 1, sequence->end, true);
		bitmap_fill(&landmarks->guards, sequence->abort - ABORT_SIGNATURE_SIZE, sequence->abort, true);
		bitmap_add(&landmarks->roots, sequence->abort);
		// Only the handler shows where its function goes on.
		plan_want(plan, binary_function_at(plan->binary, sequence->abort));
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
		struct code code = index == NO_INDEX ? (struct code){0} : plan_code(plan, index);
		bool known = index != NO_INDEX && code_covers(&code, *address - binary->functions.items[index].address);
		if (!known && !plan->hazard && code_guess_hook(binary, *address) == GUESS_VITAL_HOOK)
			plan->hazard = must_format("%s starts threads or sets signal handlers at 0x%" PRIx64
						   ", in code that has neither a symbol nor an unwind entry",
						   binary->name, *address);
	}
}

struct plan *plan_create(struct binary *binary, struct goroutine_choice *choice)
{
	AUTO_VEC address_vec candidates = {0};
	code_scan_hooks(binary, &candidates);
	chart_gaps(binary, &candidates);
	struct plan *plan = NEW(struct plan);
	plan->binary = binary;
	plan->functions = must_calloc(binary->functions.count, sizeof(struct function_plan));
	plan->reasons[REASON_NEEDS_SPARE_BYTES] = must_strdup(LAYOUT_NEEDS_SPARE_BYTES);
	for (size_t i = 0; i < PLAN_BITMAP_COUNT; i++)
		bitmap_init(plan_bitmap(plan, i), binary->code_start, binary->code_end - binary->code_start);
	for (uint32_t i = 0; i < binary->functions.count; i++) {
		plan->functions[i].fragment = binary->functions.items[i].fragment;
		if (binary->functions.items[i].uncharted)
			plan_set_problem(plan, i, "looks like code, but has no function symbol or unwind entry");
		else if (binary->functions.items[i].in_blob)
			plan_set_problem(plan, i, "is in a block of code that the program may copy");
	}
	add_known_landmarks(plan);
	protect_sequences(plan);
	VEC_FREE(&binary->code_pointers);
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
		plan_set_problem(plan, plan->loader_hook, "is where weft watches libraries being loaded");
	}
	return plan;
}

void plan_destroy(struct plan *plan)
{
	if (!plan)
		return;
	plan_trim(plan);
	arena_deinit(&plan->store);
	VEC_EACH(extras, &plan->extras) {
		VEC_EACH(point, &(*extras)->points) {
			if (point->capturing)
				capturing_deinit(point->capturing);
			free(point->capturing);
		}
		VEC_FREE(&(*extras)->points);
		shapes_deinit(&(*extras)->arguments);
		shapes_deinit(&(*extras)->results);
		free((*extras)->shown_name);
		free(*extras);
	}
	VEC_FREE(&plan->extras);
	map_deinit(&plan->extras_by_function);
	for (size_t i = 0; i < MAX_REASONS; i++)
		free(plan->reasons[i]);
	for (size_t i = 0; i < PLAN_BITMAP_COUNT; i++)
		bitmap_deinit(plan_bitmap(plan, i));
	VEC_FREE(&plan->revised);
	VEC_FREE(&plan->undecoded);
	VEC_FREE(&plan->ifunc_names);
	VEC_FREE(&plan->exports);
	go_plan_destroy(plan->go);
	VEC_FREE(&plan->unwind_table);
	VEC_FREE(&plan->semaphores);
	enumerations_deinit(&plan->enumerations);
	strings_deinit(&plan->notices);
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
	plan->settled = false;
	if (plan->untraceable)
		plan_set_problem(plan, index, plan->untraceable);
	else
		plan_want(plan, index);
}

void plan_add_point(struct plan *plan, uint32_t index, struct point point, bool vital)
{
	struct function_plan *function = &plan->functions[index];
	plan_want(plan, index);
	plan_decode(plan);
	VEC_PUSH(&plan_obtain_extras(plan, index)->points, point);
	function->has_points = true;
	function->has_hooks |= !point.capturing || WORD_KIND(point.word) == WORD_POINT;
	function->has_vital_hooks |= vital;
	plan->has_vital_hooks |= vital;
	plan_note_new_points(plan, index);
}

void plan_note_new_points(struct plan *plan, uint32_t index)
{
	plan->functions[index].stale = true;
	plan->settled = false;
	plan->point_changes++;
}

void plan_notice(struct plan *plan, char *text)
{
	enum {
		MOST_NOTICES = 8
	};
	if (plan->notices.count <= MOST_NOTICES)
		VEC_PUSH(&plan->notices,
			 plan->notices.count < MOST_NOTICES
				 ? must_strdup(text)
				 : must_format("more of the same is left unsaid for %s", plan->binary->name));
	free(text);
}

void plan_exclude(struct plan *plan, uint32_t index, const char *reason)
{
	struct function_plan *function = &plan->functions[index];
	plan_want(plan, index);
	plan_decode(plan);
	function->stale |= !function->excluded;
	plan->settled &= function->excluded;
	function->excluded = true;
	plan_set_problem(plan, index, reason);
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
		if (plan->functions[i].exits >= EXITS_SILENT && !plan->functions[i].blind)
			bitmap_add(coverage, i);
}

void plan_demote(struct plan *plan, uint32_t index, enum probe_mode mode)
{
	plan->functions[index].mode = mode & 3;
	VEC_PUSH(&plan->revised, index);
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
	const struct function_extras *extras = plan_extras(plan, index);
	if (extras && extras->shown_name)
		VEC_PUSH(names, must_strdup(extras->shown_name));
	// An ifunc's implementations are told apart by their own names, where they have any.
	if (function->symbol != NO_INDEX)
		add_name(names, first, binary_function_symbol(binary, function));
	add_ifunc_names(plan, index, true, names, first);
	add_ifunc_names(plan, index, false, names, first);
	add_name(names, first, binary_function_symbol(binary, function));
	for (size_t i = 1; i < binary_alias_count(binary, function); i++) {
		const struct symbol *alias = &binary->symbols.items[function->symbol + i];
		if (alias->kind != SYMBOL_RESOLVER)
			add_name(names, first, must_strdup(alias->name));
	}
}

void plan_show_name(struct plan *plan, uint32_t index, const char *name)
{
	struct function_extras *extras = plan_obtain_extras(plan, index);
	if (!extras->shown_name)
		extras->shown_name = must_strdup(name);
}
