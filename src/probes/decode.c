#include "probes/decode.h"

#include "instructions/arch.h"
#include "instructions/references.h"
#include "probes/store.h"

void plan_want(struct plan *plan, uint32_t index)
{
	if (index == NO_INDEX || plan->functions[index].wanted)
		return;
	plan->functions[index].wanted = true;
	VEC_PUSH(&plan->decoding.queue, index);
}

static void decode_range(void *context, size_t begin, size_t end)
{
	struct plan *plan = context;
	uint64_t from = 0, to = 0; // neighbours are entered in the bitmap together
	for (size_t i = begin; i < end; i++) {
		uint32_t index = plan->decoding.queue.items[i];
		const struct function *function = &plan->binary->functions.items[index];
		plan_store_code(plan, index);
		if (function->address != to) {
			bitmap_fill(&plan->decoding.bytes, from, to, true);
			from = function->address;
		}
		to = function->address + function->reach;
	}
	bitmap_fill(&plan->decoding.bytes, from, to, true);
	plan_report_progress(plan, "decoding", begin, plan->decoding.queue.count);
}

void plan_note_hazard(struct plan *plan, uint32_t index, const char *what)
{
	AUTO_FREE char *name = binary_function_symbol(plan->binary, &plan->binary->functions.items[index]);
	if (!plan->hazard)
		plan->hazard = must_format("%s in %s %s", name, plan->binary->name, what);
}

static bool enters_sideways(const struct plan *plan, uint32_t from, uint32_t to, bool conditional_counts)
{
	const struct function *target = &plan->binary->functions.items[to];
	link_vec links = plan_links(plan, from);
	VEC_EACH(link, &links) {
		uint64_t offset = link->target - target->address;
		if (link->kind == LINK_IMPORT || offset >= target->size)
			continue;
		if (offset || (conditional_counts && link->conditional))
			return true;
	}
	return false;
}

// Without symbols, the cold part of a function with no frame looks like a function. But its unwind entry follows its
// parent's, it lies before it, and one of them jumps into the other as no call could.
static void find_cold_part(struct plan *plan, uint32_t parent)
{
	const struct binary *binary = plan->binary;
	const struct function *function = &binary->functions.items[parent];
	if (function->frame == NO_INDEX || function->frame + 1 == binary->frames.count)
		return;
	uint64_t address = binary->frames.items[function->frame + 1].address;
	uint32_t part = address < function->address ? binary_function_at(binary, address) : NO_INDEX;
	if (part == NO_INDEX || binary->functions.items[part].symbol != NO_INDEX)
		return;
	if (enters_sideways(plan, parent, part, true) || enters_sideways(plan, part, parent, false))
		plan->functions[part].fragment = true;
}

bool plan_decode(struct plan *plan)
{
	if (!plan->decoding.queue.count)
		return false;
	plan_unpack_bitmaps(plan);
	arena_prepare(&plan->store.kept, plan->decoding.queue.count);
	arena_prepare(&plan->store.transient, plan->decoding.queue.count);
	parallel_for(plan->decoding.queue.count, PLAN_BATCH, decode_range, plan);
	plan_report_progress(plan, "decoding", 1, 1);
	VEC_EACH(index, &plan->decoding.queue) {
		struct function_plan *function = &plan->functions[*index];
		function->stale |= function->has_hooks;
		plan->has_vital_hooks |= function->has_vital_hooks;
		if (function->uses_thread_register)
			plan_note_hazard(plan, *index, "uses the register by which probes find their thread");
		find_cold_part(plan, *index);
	}
	plan->decoding.count += (uint32_t)plan->decoding.queue.count;
	VEC_FREE(&plan->decoding.queue);
	plan->settled = false;
	return true;
}

void plan_neighbours(const struct plan *plan, uint32_t index, uint32_t *first, uint32_t *end)
{
	const struct function *functions = plan->binary->functions.items;
	uint64_t start = functions[index].address;
	uint64_t limit = start + functions[index].reach + SHORT_BRANCH_REACH;
	for (*first = index; *first > 0; --*first) {
		const struct function *before = &functions[*first - 1];
		if (before->address + before->reach + SHORT_BRANCH_REACH <= start)
			break;
	}
	*end = index + 1;
	while (*end < plan->binary->functions.count && functions[*end].address < limit)
		++*end;
}

static void want_neighbours(struct plan *plan, uint32_t index)
{
	uint32_t first, end;
	for (plan_neighbours(plan, index, &first, &end); first < end; first++)
		plan_want(plan, first);
}

void plan_complete_landmarks(struct plan *plan)
{
	size_t count = plan->binary->functions.count;
	plan_unpack_bitmaps(plan);
	for (uint32_t i = 0; i < count && plan->decoding.count < count; i++)
		if (plan->functions[i].stale)
			want_neighbours(plan, i);
	plan_decode(plan);
	if (plan->decoding.count < count && plan->decoding.scanned_count < plan->decoding.count)
		code_scan_references(plan->binary, &plan->decoding.bytes, &plan->landmarks);
	plan->decoding.scanned_count = plan->decoding.count;
}

void plan_ifunc_candidates(struct plan *plan, uint64_t address, index_vec *candidates)
{
	const struct binary *binary = plan->binary;
	uint32_t resolver = binary_function_at(binary, address);
	if (resolver == NO_INDEX)
		return;
	if (!plan->functions[resolver].code) {
		plan_want(plan, resolver);
		plan_decode(plan);
	}
	AUTO_VEC address_vec taken = {0};
	struct code code = plan_code(plan, resolver);
	AUTO_VEC address_vec calls = {0};
	if (binary->fixed_address)
		code_calls_and_constants(binary, resolver, &code, &calls, &taken);
	else
		code_addresses_taken(binary, resolver, &code, &taken);
	VEC_EACH(candidate, &taken) {
		uint32_t index = binary_function_at(binary, *candidate);
		if (index != NO_INDEX && binary->functions.items[index].address == *candidate)
			VEC_PUSH(candidates, index);
	}
}
