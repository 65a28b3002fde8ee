// The gaps between known functions hold padding, data, assembly whose labels have no type, and stripped code that has
// no unwind entries. Patching data would harm the program, so only what is known to be entered becomes a function.
// Whatever else may be code is kept as uncharted, so that it gets its hooks and is named as skipped.
#include "probes/chart.h"

#include "code/functions.h"
#include "code/sequences.h"
#include "instructions/arch.h"
#include "instructions/explore.h"
#include "instructions/flow.h"

struct gap {
	uint64_t start, end;
};

struct chart {
	struct binary *binary;
	const address_vec *hook_candidates;
	VEC(struct gap) gaps;
	function_vec found;
	bool scanned;
	address_vec called, referred; // addresses in gaps, once scanned
};

static size_t first_symbol_from(const struct binary *binary, uint64_t address)
{
	return address ? COUNT_UP_TO(binary->symbols.items, binary->symbols.count, address, address - 1) : 0;
}

static uint32_t symbol_at(const struct binary *binary, uint64_t address)
{
	size_t index = first_symbol_from(binary, address);
	bool found = index < binary->symbols.count && binary->symbols.items[index].address == address;
	return found ? (uint32_t)index : NO_INDEX;
}

// Local labels are mostly places within a function.
static uint64_t next_global_symbol(const struct binary *binary, uint64_t after, uint64_t limit)
{
	for (size_t i = first_symbol_from(binary, after + 1); i < binary->symbols.count; i++) {
		const struct symbol *symbol = &binary->symbols.items[i];
		if (symbol->address >= limit || !symbol->local)
			return MIN(symbol->address, limit);
	}
	return limit;
}

static void add_gap(struct chart *chart, uint64_t start, uint64_t end)
{
	if (start < end && code_skip_filler(chart->binary, start, end) < end)
		VEC_PUSH(&chart->gaps, (struct gap){.start = start, .end = end});
}

static void find_gap_after(struct chart *chart, struct flow_workspace *workspace, uint32_t index)
{
	struct binary *binary = chart->binary;
	struct function *function = &binary->functions.items[index];
	uint64_t end = function->address + function->reach;
	if (code_skip_filler(binary, function->address + function->size, end) == end)
		return;
	struct code code;
	code_decode(workspace, binary, index, &(struct landmarks){0}, &code);
	uint64_t start = function->address + MAX(MAX(code_extent(&code), function->size), 1);
	// What follows assembly of no stated size may be its cases. In a stripped file it may be anything.
	bool is_private = function->symbol != NO_INDEX && !binary->symbols.items[function->symbol].exported;
	bool has_rest = start < end && code_skip_filler(binary, start, end) < end;
	if (!function->size && code.has_indirect_jump && is_private && has_rest) {
		start = next_global_symbol(binary, start - 1, end);
		function->size = (uint32_t)(start - function->address);
	}
	add_gap(chart, start, end);
}

static void find_gaps(struct chart *chart)
{
	const struct binary *binary = chart->binary;
	AUTO(flow_workspace_deinit) struct flow_workspace workspace = {0};
	uint32_t next = 0;
	VEC_EACH(range, &binary->code) {
		uint64_t first = next < binary->functions.count ? binary->functions.items[next].address : range->end;
		if (!range->linkage)
			add_gap(chart, range->start, MIN(first, range->end));
		for (; next < binary->functions.count && binary->functions.items[next].address < range->end; next++)
			if (!range->linkage)
				find_gap_after(chart, &workspace, next);
	}
}

// It reads all of the file's code, which few files make necessary.
static void scan_references(struct chart *chart)
{
	const struct binary *binary = chart->binary;
	if (chart->scanned)
		return;
	chart->scanned = true;
	struct bitmap wanted;
	bitmap_init(&wanted, binary->code_start, binary->code_end - binary->code_start);
	VEC_EACH(gap, &chart->gaps)
		bitmap_fill(&wanted, gap->start, gap->end, true);
	code_scan_targets(binary, &wanted, &chart->called, &chart->referred);
	VEC_EACH(pointer, &binary->code_pointers)
		if (bitmap_has(&wanted, *pointer))
			VEC_PUSH(&chart->referred, *pointer);
	bitmap_deinit(&wanted);
	VEC_SORT(&chart->called, compare_u64);
	VEC_SORT(&chart->referred, compare_u64);
}

static bool guesses_hook(const struct chart *chart, struct gap gap)
{
	const address_vec *candidates = chart->hook_candidates;
	for (size_t i = addresses_before(candidates, gap.start); i < addresses_before(candidates, gap.end); i++)
		if (code_guess_hook(chart->binary, candidates->items[i]) != GUESS_NO_HOOK)
			return true;
	return false;
}

static bool may_start_function(const struct binary *binary, uint64_t address)
{
	uint32_t index = binary_function_at(binary, address);
	uint64_t offset = index == NO_INDEX ? 0 : address - binary->functions.items[index].address;
	return !offset || offset >= binary->functions.items[index].size;
}

static bool looks_like_function(const struct binary *binary, uint64_t start, uint64_t limit)
{
	enum {
		ENOUGH = 4096
	};
	AUTO_VEC address_vec targets = {0};
	struct exploration path = code_explore(binary, start, MIN(limit, start + ENOUGH), &targets);
	if (!path.is_code || !code_sweep(binary, start, path.end).is_code)
		return false;
	VEC_EACH(target, &targets)
		if (!may_start_function(binary, *target))
			return false;
	return true;
}

static bool leads_to_function(const struct binary *binary, const address_vec *addresses, struct gap gap)
{
	for (size_t i = addresses_before(addresses, gap.start); i < addresses_before(addresses, gap.end); i++)
		if (looks_like_function(binary, addresses->items[i], gap.end))
			return true;
	return false;
}

static bool mixes_code_with_data(struct chart *chart, struct gap gap)
{
	const struct binary *binary = chart->binary;
	if (looks_like_function(binary, gap.start, gap.end))
		return true;
	scan_references(chart);
	return leads_to_function(binary, &chart->called, gap) || leads_to_function(binary, &chart->referred, gap);
}

static void add_uncharted(struct chart *chart, struct gap gap)
{
	const struct binary *binary = chart->binary;
	struct gap filled = {.start = code_skip_filler(binary, gap.start, gap.end), .end = gap.end};
	if (filled.start == filled.end)
		return;
	struct sweep sweep = code_sweep(binary, filled.start, filled.end);
	bool has_hooks = sweep.has_syscall || guesses_hook(chart, gap);
	if (!has_hooks && !sweep.is_code && !mixes_code_with_data(chart, filled))
		return;
	// Data can begin with what looks like padding, which the function before must not take for its own.
	uint64_t start = sweep.is_code ? filled.start : gap.start;
	VEC_PUSH(&chart->found, (struct function){.address = start,
						  .size = (uint32_t)(gap.end - start),
						  .symbol = symbol_at(binary, start),
						  .frame = NO_INDEX,
						  .uncharted = true,
						  .opaque = !has_hooks});
}

// Each global symbol starts a piece of its own, which then bears its name. Those of data are left out.
static void add_unexplained(struct chart *chart, struct gap gap)
{
	const struct binary *binary = chart->binary;
	for (uint64_t start = gap.start, end; start < gap.end; start = end) {
		uint32_t index = symbol_at(binary, code_skip_filler(binary, start, gap.end));
		const struct symbol *symbol = index == NO_INDEX ? NULL : &binary->symbols.items[index];
		if (symbol && symbol->kind == SYMBOL_DATA && symbol->size) {
			end = symbol->address + symbol->size;
			continue;
		}
		end = next_global_symbol(binary, start, gap.end);
		add_uncharted(chart, (struct gap){.start = start, .end = end});
	}
}

// Returns where the function ends, or `start` if the bytes there are not code.
static uint64_t add_function(struct chart *chart, uint64_t start, uint64_t limit)
{
	const struct binary *binary = chart->binary;
	AUTO_VEC address_vec targets = {0};
	struct exploration path = code_explore(binary, start, limit, &targets);
	if (!path.is_code)
		return start;
	uint32_t symbol = symbol_at(binary, start);
	bool may_have_cases = path.has_indirect_jump && code_skip_filler(binary, path.end, limit) < limit;
	uint64_t end = may_have_cases ? next_global_symbol(binary, path.end - 1, limit) : path.end;
	VEC_PUSH(&chart->found, (struct function){.address = start,
						  .size = (uint32_t)(end - start),
						  .symbol = symbol,
						  .frame = NO_INDEX,
						  .fragment = sequences_abort_to(binary, start)});
	return end;
}

static void add_entries_from(const address_vec *addresses, struct gap gap, address_vec *entries)
{
	for (size_t i = addresses_before(addresses, gap.start); i < addresses_before(addresses, gap.end); i++)
		VEC_PUSH(entries, addresses->items[i]);
}

static void add_called_labels(struct chart *chart, struct gap gap, address_vec *entries)
{
	const struct binary *binary = chart->binary;
	for (size_t i = first_symbol_from(binary, gap.start); i < first_symbol_from(binary, gap.end); i++) {
		const struct symbol *symbol = &binary->symbols.items[i];
		if (symbol->kind != SYMBOL_LABEL)
			continue;
		scan_references(chart);
		if (addresses_have(&chart->called, symbol->address))
			VEC_PUSH(entries, symbol->address);
	}
}

// The compiler's start-up code has no unwind entries. Its functions are those that the loader runs, and the ones
// that those lead to. Returns false, and adds nothing, if the gap holds anything else.
static bool add_startup_code(struct chart *chart, struct gap gap)
{
	const struct binary *binary = chart->binary;
	AUTO_VEC address_vec entered = {0};
	add_entries_from(&binary->initializers, gap, &entered);
	size_t before = chart->found.count;
	bool explained = entered.count > 0;
	for (uint64_t at = gap.start; explained;) {
		at = code_skip_filler(binary, at, gap.end);
		if (at == gap.end)
			break;
		struct exploration path = code_explore(binary, at, gap.end, &entered);
		explained = path.is_code;
		VEC_PUSH(&chart->found, (struct function){.address = at,
							  .size = (uint32_t)(path.end - at),
							  .symbol = symbol_at(binary, at),
							  .frame = NO_INDEX});
		at = path.end;
	}
	VEC_SORT(&entered, compare_u64);
	for (size_t i = before; i < chart->found.count; i++)
		explained &= addresses_have(&entered, chart->found.items[i].address);
	if (!explained)
		chart->found.count = before;
	return explained;
}

static void chart_gap(struct chart *chart, struct gap gap)
{
	if (add_startup_code(chart, gap))
		return;
	AUTO_VEC address_vec entries = {0};
	add_entries_from(&chart->binary->abort_handlers, gap, &entries);
	add_called_labels(chart, gap, &entries);
	VEC_SORT(&entries, compare_u64);
	uint64_t at = gap.start;
	for (size_t i = 0; i < entries.count; i++) {
		uint64_t limit = i + 1 < entries.count ? entries.items[i + 1] : gap.end;
		if (limit == entries.items[i])
			continue;
		add_unexplained(chart, (struct gap){.start = at, .end = entries.items[i]});
		at = add_function(chart, entries.items[i], limit);
	}
	add_unexplained(chart, (struct gap){.start = at, .end = gap.end});
}

void chart_gaps(struct binary *binary, const address_vec *hook_candidates)
{
	struct chart chart = {.binary = binary, .hook_candidates = hook_candidates};
	find_gaps(&chart);
	VEC_EACH(gap, &chart.gaps)
		chart_gap(&chart, *gap);
	binary_add_functions(binary, &chart.found);
	VEC_FREE(&chart.gaps);
	VEC_FREE(&chart.found);
	VEC_FREE(&chart.called);
	VEC_FREE(&chart.referred);
}
