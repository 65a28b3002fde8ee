#include "naming/ways.h"

#include "instructions/links.h"
#include "instructions/read.h"
#include "trace/places.h"

// Where an instruction that leaves the function may lead.
enum lead {
	LEADS_TO_TRACED,
	LEADS_TO_UNTRACED, // a function of this module
	LEADS_ANYWHERE,
};

struct exit {
	uint32_t lead;
	uint32_t callee; // for LEADS_TO_TRACED
	uint64_t address;
};

typedef VEC(struct exit) exit_vec;

struct finder {
	struct namer *namer;
	struct map traced_by_symbol; // those of other modules
	bool is_whole;               // every function of the module was to be traced

	bool has_scanned;
	call_site_vec calls;
	struct bitmap taken; // functions that a pointer may lead to
};

static bool is_always_traced(const struct trace *trace, uint32_t function)
{
	const struct trace_function *known = &trace->functions.items[function];
	return !known->untraced && !known->demoted && !trace->modules.items[known->module].ran_unpatched;
}

// One that the trace lacks never ran, or was not traced.
static bool cannot_hide_calls(const struct finder *finder, uint64_t address)
{
	uint32_t function = namer_function_at(finder->namer, address);
	return function == NO_INDEX ? finder->is_whole : is_always_traced(finder->namer->trace, function);
}

static struct exit exit_through(const struct finder *finder, uint64_t slot)
{
	const struct import *import = binary_import_at(finder->namer->binary, slot);
	uint32_t callee =
		import && import->name ? map_get(&finder->traced_by_symbol, hash_string(import->name)) : NO_INDEX;
	return (struct exit){.lead = callee == NO_INDEX ? LEADS_ANYWHERE : LEADS_TO_TRACED, .callee = callee};
}

static struct exit exit_to(const struct finder *finder, uint64_t target)
{
	const struct binary *binary = finder->namer->binary;
	const struct code_range *range = binary_code_range(binary, target);
	if (range && range->linkage)
		return exit_through(finder, links_slot_of_stub(binary, target));
	if (!cannot_hide_calls(finder, target))
		return (struct exit){.lead = LEADS_TO_UNTRACED, .callee = NO_INDEX};
	return (struct exit){.lead = LEADS_TO_TRACED, .callee = namer_function_at(finder->namer, target)};
}

static bool leaves(const struct binary *binary, const struct function *part, uint64_t target)
{
	uint32_t index = binary_function_at(binary, target);
	const struct function *other = index == NO_INDEX ? NULL : &binary->functions.items[index];
	return !other || (other != part && other->address == target && !other->fragment);
}

// Returns false if some of its bytes are no instructions.
static bool list_exits(const struct finder *finder, const struct function *part, exit_vec *exits)
{
	const struct binary *binary = finder->namer->binary;
	const uint8_t *bytes = binary_at(binary, part->address).at;
	struct instruction instruction;
	for (uint32_t at = 0; at < part->size; at += instruction.length) {
		if (!instruction_decode_at(bytes, at, part->size, &instruction))
			return false;
		bool is_indirect = instruction.kind == KIND_CALL_INDIRECT || instruction.kind == KIND_JUMP_INDIRECT;
		bool is_direct = instruction.kind == KIND_CALL || instruction_branches(&instruction);
		bool has_target = is_direct || (is_indirect && (instruction.traits & TRAIT_RELATIVE));
		uint64_t target = has_target ? instruction_target(&instruction, bytes, part->address) : 0;
		bool is_exit =
			is_indirect || instruction.kind == KIND_CALL || (is_direct && leaves(binary, part, target));
		if (!is_exit)
			continue;
		struct exit exit = is_direct ? exit_to(finder, target) : exit_through(finder, target);
		exit.address = part->address + at;
		VEC_PUSH(exits, exit);
	}
	return true;
}

static void scan_module(struct finder *finder)
{
	const struct namer *namer = finder->namer;
	const struct binary *binary = namer->binary;
	finder->has_scanned = true;
	code_scan_calls(binary, &finder->calls);
	if (binary->language)
		return;
	AUTO(bitmap_deinit) struct bitmap known;
	bitmap_init(&known, binary->code_start, binary->code_end - binary->code_start);
	bitmap_init(&finder->taken, binary->code_start, binary->code_end - binary->code_start);
	VEC_EACH(function, &namer->functions)
		bitmap_add(&known, namer->trace->functions.items[*function].address);
	AUTO_VEC address_vec called = {0};
	AUTO_VEC address_vec referred = {0};
	code_scan_targets(binary, &known, &called, &referred);
	VEC_EACH(address, &referred)
		bitmap_add(&finder->taken, *address);
	VEC_EACH(address, &binary->code_pointers)
		bitmap_add(&finder->taken, *address);
}

static bool has_untraced_caller(const struct finder *finder, uint64_t address)
{
	const struct binary *binary = finder->namer->binary;
	size_t at = COUNT_UP_TO(finder->calls.items, finder->calls.count, target, address);
	for (; at && finder->calls.items[at - 1].target == address; at--) {
		uint32_t index = binary_function_at(binary, finder->calls.items[at - 1].next - 1);
		bool is_whole_function = index != NO_INDEX && !binary->functions.items[index].fragment;
		if (is_whole_function && !cannot_hide_calls(finder, binary->functions.items[index].address))
			return true;
	}
	return false;
}

// A bit for each enum lead, other than LEADS_TO_TRACED, that could end in the callee.
static unsigned find_other_leads(struct finder *finder, uint32_t callee)
{
	const struct binary *binary = finder->namer->binary;
	const struct trace_function *function = &finder->namer->trace->functions.items[callee];
	if (function->module != finder->namer->module)
		return 1U << LEADS_TO_UNTRACED | 1U << LEADS_ANYWHERE;
	if (!finder->has_scanned)
		scan_module(finder);
	// A language's own tables hold addresses in forms of their own.
	bool is_taken = binary->language || bitmap_has(&finder->taken, function->address);
	bool is_hidden = has_untraced_caller(finder, function->address) || (is_taken && !binary->language);
	return (is_taken ? 1U << LEADS_ANYWHERE : 0) | (is_hidden ? 1U << LEADS_TO_UNTRACED : 0);
}

// Drops the inner frames of `way` that the address does not share.
static void narrow(struct namer *namer, source_frame_vec *way, uint64_t address)
{
	AUTO_VEC source_frame_vec other = {0};
	sources_find_frames(namer->sources, address, &other);
	size_t shared = 1;
	for (; shared < MIN(way->count, other.count); shared++) {
		const struct source_frame *a = &way->items[way->count - 1 - shared];
		const struct source_frame *b = &other.items[other.count - 1 - shared];
		if (strcmp(a->symbol, b->symbol) != 0 || a->first_line != b->first_line)
			break;
	}
	memmove(way->items, way->items + way->count - shared, shared * sizeof(*way->items));
	way->count = shared;
}

// `first` is the first of the exits to its callee.
static void write_way(struct finder *finder, uint32_t caller, const exit_vec *exits, const struct exit *first)
{
	struct namer *namer = finder->namer;
	const struct exit *end = exits->items + exits->count;
	AUTO_VEC source_frame_vec way = {0};
	sources_find_frames(namer->sources, first->address, &way);
	for (const struct exit *exit = first + 1; way.count > 1 && exit < end && exit->callee == first->callee; exit++)
		narrow(namer, &way, exit->address);
	unsigned others = way.count > 1 ? find_other_leads(finder, first->callee) : 0;
	for (const struct exit *exit = end - 1; others && way.count > 1 && exit->lead != LEADS_TO_TRACED; exit--)
		if (others & 1U << exit->lead)
			narrow(namer, &way, exit->address);
	bool is_known = map_get(&namer->trace->position_by_call, places_call_key(caller, first->callee)) != NO_INDEX;
	if (way.count > 1 && !is_known)
		trace_write_call_position(namer->writer, caller, first->callee,
					  namer_position(namer, way.items, way.count));
}

static int compare_exits(const void *left, const void *right)
{
	const struct exit *a = left, *b = right;
	if (a->lead != b->lead)
		return COMPARE(a->lead, b->lead);
	return a->callee != b->callee ? COMPARE(a->callee, b->callee) : COMPARE(a->address, b->address);
}

static void write_ways_of(struct finder *finder, uint32_t caller)
{
	const struct binary *binary = finder->namer->binary;
	uint32_t index = binary_function_at(binary, finder->namer->trace->functions.items[caller].address);
	if (index == NO_INDEX)
		return;
	const struct function *function = &binary->functions.items[index];
	const struct function *cold = binary_cold_part(binary, function);
	AUTO_VEC exit_vec exits = {0};
	if (!list_exits(finder, function, &exits) || (cold && !list_exits(finder, cold, &exits)))
		return;
	VEC_SORT(&exits, compare_exits);
	if (!exits.count || exits.items->callee == NO_INDEX ||
	    !sources_may_inline(finder->namer->sources, function->address))
		return;
	VEC_EACH(exit, &exits)
		if (exit->callee != NO_INDEX && (exit == exits.items || exit[-1].callee != exit->callee))
			write_way(finder, caller, &exits, exit);
}

static bool selects_every_function(const struct namer *namer)
{
	uint64_t count = 0;
	VEC_EACH(function, &namer->binary->functions)
		count += !function->fragment && !function->adapter && !function->uncharted;
	const struct trace_module *module = &namer->trace->modules.items[namer->module];
	return module->selected >= count && !module->ran_unpatched;
}

void ways_write(struct namer *namer)
{
	const struct trace *trace = namer->trace;
	struct finder finder = {.namer = namer, .is_whole = selects_every_function(namer)};
	for (uint32_t i = 0; i < trace->functions.count; i++) {
		const struct trace_function *function = &trace->functions.items[i];
		if (function->module != namer->module && is_always_traced(trace, i))
			map_put(&finder.traced_by_symbol, hash_string(function->symbols), i);
	}
	// A budget demotes most functions, and what those call is mostly known from samples.
	VEC_EACH(function, &namer->functions)
		if (is_always_traced(trace, *function))
			write_ways_of(&finder, *function);
	map_deinit(&finder.traced_by_symbol);
	VEC_FREE(&finder.calls);
	bitmap_deinit(&finder.taken);
}
