#include "code/functions.h"

#include <assert.h>

#include "arch/machine.h"
#include "base/parallel.h"
#include "base/prefix.h"
#include "base/sort.h"
#include "code/cached.h"
#include "code/debug_file.h"
#include "code/eh_frame.h"
#include "code/hooks.h"
#include "code/relocations.h"
#include "code/symbols.h"

struct frame_start {
	uint64_t address;
	uint32_t frame, size;
};

typedef VEC(struct frame_start) frame_start_vec;

static int compare_starts(const void *left, const void *right)
{
	const struct frame_start *a = left, *b = right;
	return a->address != b->address ? COMPARE(a->address, b->address) : COMPARE(a->frame, b->frame);
}

static void add_start(struct binary *binary, struct function function)
{
	struct function *last = binary->functions.count ? &VEC_LAST(&binary->functions) : NULL;
	if (last && last->address == function.address) {
		last->symbol = MIN(last->symbol, function.symbol);
		return;
	}
	// A bare label names a function that the unwind table knows, but alone it may as well name data.
	if (function.frame == NO_INDEX && binary->symbols.items[function.symbol].kind == SYMBOL_LABEL)
		return;
	// Assembly may cover several entry points with one unwind entry.
	if (last && last->frame != NO_INDEX && function.frame == NO_INDEX) {
		const struct frame *frame = &binary->frames.items[last->frame];
		if (function.address - frame->address < frame->size) {
			function.frame = last->frame;
			function.size = (uint32_t)(frame->address + frame->size - function.address);
		}
	}
	VEC_PUSH(&binary->functions, function);
}

static void add_frame_start(struct binary *binary, const struct frame_start *start)
{
	add_start(binary,
		  (struct function){
			  .address = start->address, .size = start->size, .symbol = NO_INDEX, .frame = start->frame});
}

static void merge_starts(struct binary *binary, const frame_start_vec *starts)
{
	VEC_RESERVE(&binary->functions, starts->count + binary->symbols.count);
	size_t next = 0;
	for (uint32_t i = 0; i < binary->symbols.count; i++) {
		const struct symbol *symbol = &binary->symbols.items[i];
		for (; next < starts->count && starts->items[next].address <= symbol->address; next++)
			add_frame_start(binary, &starts->items[next]);
		bool is_alias = i > 0 && symbol[-1].address == symbol->address;
		if (is_alias || symbol->kind == SYMBOL_DATA || binary_code_range(binary, symbol->address)->linkage)
			continue;
		add_start(binary,
			  (struct function){
				  .address = symbol->address, .size = symbol->size, .symbol = i, .frame = NO_INDEX});
	}
	for (; next < starts->count; next++)
		add_frame_start(binary, &starts->items[next]);
}

static bool is_fragment(const struct binary *binary, const struct function *function)
{
	if (function->symbol != NO_INDEX && binary->symbols.items[function->symbol].cold)
		return true;
	enum frame_shape shape = eh_frame_shape(binary, function, function->address);
	return shape != FRAME_EMPTY && shape != FRAME_UNKNOWN && function->address != binary->entry;
}

static void measure(struct binary *binary)
{
	VEC_EACH(function, &binary->functions) {
		uint64_t limit = binary_code_range(binary, function->address)->end;
		if (function != &VEC_LAST(&binary->functions))
			limit = MIN(limit, function[1].address);
		function->reach = (uint32_t)(limit - function->address);
		function->size = MIN(function->size, function->reach);
		function->fragment = is_fragment(binary, function);
	}
}

// Where the block that a label opens ends, or the label's own address if it opens none.
static uint64_t blob_end(const struct binary *binary, const struct symbol *label, size_t first)
{
	enum {
		SMALLEST_BLOB = 64 << 10
	};
	// The linker defines these only for a program that asks where a section of its own lies.
	if (starts_with(label->name, "__start_") && label->name[strlen("__start_")] != '_')
		return binary_code_range(binary, label->address)->end;
	if (label->address % MACHINE_PAGE_SIZE || label->address == binary_code_range(binary, label->address)->start)
		return label->address;
	// A JIT's built-in code comes from its own generator, which writes no unwind entries.
	uint64_t end = label->address;
	for (size_t i = first; i < binary->functions.count && binary->functions.items[i].frame == NO_INDEX; i++)
		end = binary->functions.items[i].address + binary->functions.items[i].size;
	return end - label->address >= SMALLEST_BLOB ? end : label->address;
}

static void find_blobs(struct binary *binary)
{
	function_vec *functions = &binary->functions;
	VEC_EACH(label, &binary->symbols) {
		if (label->kind != SYMBOL_LABEL)
			continue;
		size_t first = COUNT_UP_TO(functions->items, functions->count, address, label->address - 1);
		uint64_t end = blob_end(binary, label, first);
		for (size_t i = first; i < functions->count && functions->items[i].address < end; i++)
			functions->items[i].in_blob = true;
	}
}

struct loading {
	struct binary *binary;
	frame_start_vec starts;
};

static void load_frames(struct binary *binary, frame_start_vec *starts)
{
	eh_frame_load(binary);
	VEC_RESERVE(starts, binary->frames.count);
	for (uint32_t i = 0; i < binary->frames.count; i++) {
		const struct frame *frame = &binary->frames.items[i];
		VEC_PUSH(starts, (struct frame_start){.address = frame->address, .frame = i, .size = frame->size});
	}
	VEC_SORT_BY_KEY(starts, compare_starts);
}

// Symbols and unwind entries are read at the same time.
static void load_part(void *context, size_t part, size_t end)
{
	(void)end;
	struct loading *loading = context;
	if (part == 0)
		symbols_load(loading->binary);
	else
		load_frames(loading->binary, &loading->starts);
}

static void find_functions(struct binary *binary)
{
	struct loading loading = {binary};
	parallel_for(2, 1, load_part, &loading);
	merge_starts(binary, &loading.starts);
	VEC_FREE(&loading.starts);
	measure(binary);
	find_blobs(binary);
}

void binary_load_functions(struct binary *binary, bool use_debug_file)
{
	if (use_debug_file)
		debug_file_load(binary);
	FEATURES_WITH(i, code, load) {
		if (!binary->language)
			FEATURES[i]->code->load(binary);
	}
	if (!cached_load(binary)) {
		find_functions(binary);
		relocations_find_pointers(binary);
		cached_save(binary);
	}
	relocations_load_imports(binary);
	if (binary->language)
		binary->language->describe_functions(binary);
	binary_release_pages(binary, binary->bytes, binary->size);
}

void binary_add_functions(struct binary *binary, const function_vec *added)
{
	function_vec *functions = &binary->functions;
	size_t unmoved = functions->count;
	bool any_named = false;
	VEC_EXTEND_TO(functions, functions->count + added->count);
	for (size_t left = added->count; left > 0; left--) {
		struct function function = added->items[left - 1];
		size_t before = COUNT_UP_TO(functions->items, unmoved, address, function.address);
		struct function *place = &functions->items[before + left - 1];
		memmove(place + 1, &functions->items[before], (unmoved - before) * sizeof(function));
		unmoved = before;
		uint64_t limit = binary_code_range(binary, function.address)->end;
		if (place != &VEC_LAST(functions))
			limit = MIN(limit, place[1].address);
		function.reach = (uint32_t)(limit - function.address);
		assert(function.size <= function.reach);
		*place = function;
		any_named |= function.symbol != NO_INDEX;
		struct function *previous = before ? &functions->items[before - 1] : NULL;
		if (previous)
			previous->reach = (uint32_t)MIN(previous->reach, function.address - previous->address);
	}
	if (any_named)
		find_blobs(binary);
}
