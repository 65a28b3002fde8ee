#include "probes/create.h"

#include <inttypes.h>

#include "code/sequences.h"
#include "code/symbols.h"
#include "instructions/arch.h"
#include "probes/blocking_sites.h"
#include "probes/cached.h"
#include "probes/chart.h"
#include "probes/decode.h"
#include "probes/hooks.h"
#include "probes/store.h"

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

static bool is_decoded(struct plan *plan, uint64_t address)
{
	uint32_t index = binary_function_at(plan->binary, address);
	if (index == NO_INDEX)
		return false;
	struct code code = plan_code(plan, index);
	return code_covers(&code, address - plan->binary->functions.items[index].address);
}

static void find_hooks(struct plan *plan, const address_vec *candidates)
{
	const struct binary *binary = plan->binary;
	VEC_EACH(address, candidates)
		plan_want(plan, binary_function_at(binary, *address));
	plan_decode(plan);
	VEC_EACH(address, candidates) {
		if (!is_decoded(plan, *address) && !plan->hazard &&
		    code_guess_hook(binary, *address) == GUESS_VITAL_HOOK)
			plan->hazard = must_format("%s starts threads or sets signal handlers at 0x%" PRIx64
						   ", in code that has neither a symbol nor an unwind entry",
						   binary->name, *address);
	}
}

static void copy_function_traits(struct plan *plan)
{
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		const struct function *function = &plan->binary->functions.items[i];
		plan->functions[i].fragment = function->fragment;
		if (function->uncharted)
			plan_set_problem(plan, i, "looks like code, but has no function symbol or unwind entry");
		else if (function->in_blob)
			plan_set_problem(plan, i, "is in a block of code that the program may copy");
	}
}

// Loaders call this empty function so that debuggers can watch libraries come and go. Returns 0 without one.
static uint64_t find_loader_hook(const struct binary *binary)
{
	static const char name[] = "_dl_debug_state";
	uint64_t address = binary_dynamic_symbol(binary, name);
	if (address || binary->interpreter || binary->soname)
		return address;
	// A static program that can dlopen has a loader inside it.
	VEC_EACH(symbol, &binary->symbols)
		if (!strcmp(symbol->name, name))
			return symbol->address;
	return 0;
}

static void hook_loader(struct plan *plan)
{
	uint64_t address = find_loader_hook(plan->binary);
	plan->loader_hook = address ? binary_function_at(plan->binary, address) : NO_INDEX;
	if (plan->loader_hook == NO_INDEX)
		return;
	plan_want(plan, plan->loader_hook);
	plan->functions[plan->loader_hook].stale = true;
	plan_set_problem(plan, plan->loader_hook, "is where weft watches libraries being loaded");
}

static void survey(struct plan *plan, struct binary *binary)
{
	AUTO_VEC address_vec candidates = {0};
	code_scan_hooks(binary, &candidates);
	chart_gaps(binary, &candidates);

	plan->functions = must_calloc(binary->functions.count, sizeof(struct function_plan));
	for (size_t i = 0; i < PLAN_BITMAP_COUNT; i++)
		bitmap_init(plan_bitmap(plan, i), binary->code_start, binary->code_end - binary->code_start);
	copy_function_traits(plan);
	add_known_landmarks(plan);
	protect_sequences(plan);
	find_hooks(plan, &candidates);
}

struct plan *plan_create(struct binary *binary, struct selection *selection)
{
	struct plan *plan = NEW(struct plan);
	plan->binary = binary;
	plan_store_init(plan);
	if (!plan_load_survey(plan, binary)) {
		survey(plan, binary);
		plan_save_survey(plan);
	}
	VEC_FREE(&binary->code_pointers);

	if (binary->text_relocations)
		plan->untraceable = "is in a file whose code the loader rewrites";
	FEATURES_WITH(i, probes, recognise)
		FEATURES[i]->probes->recognise(plan, selection);
	hook_loader(plan);
	return plan;
}

void plan_add_feature_points(struct plan *plan, struct selection *selection)
{
	FEATURES_WITH(i, probes, add_points)
		FEATURES[i]->probes->add_points(plan, selection);
	if (plan->purpose == PLAN_TO_DEMOTE)
		blocking_sites_enclose(plan, WORD_BARRIER);
}

void plan_destroy(struct plan *plan)
{
	if (!plan)
		return;
	FEATURES_WITH(i, probes, destroy_state) {
		if (plan->features[i])
			FEATURES[i]->probes->destroy_state(plan->features[i]);
	}
	for (size_t i = 0; i < MAX_FEATURES; i++)
		VEC_FREE(&plan->feature_tables[i]);
	plan_store_deinit(plan);
	for (size_t i = 0; i < PLAN_BITMAP_COUNT; i++)
		bitmap_deinit(plan_bitmap(plan, i));
	VEC_FREE(&plan->decoding.queue);
	VEC_FREE(&plan->ifunc_names);
	VEC_FREE(&plan->exports.names);
	VEC_FREE(&plan->unwind_table);
	strings_deinit(&plan->notices);
	free(plan->functions);
	free(plan->hazard);
	free(plan);
}
