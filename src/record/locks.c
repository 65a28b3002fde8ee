#include "record/locks.h"

#include <inttypes.h>

#include "binary/variables.h"

uint32_t stacks_number(struct sink *sink, struct code_views *code, const uint64_t *pcs, size_t count)
{
	uint64_t hash = hash_mix(0, count);
	for (size_t i = 0; i < count; i++)
		hash = hash_mix(hash, pcs[i]);
	uint32_t stack = map_get(&code->stack_by_hash, hash);
	if (stack != NO_INDEX)
		return stack;
	for (stack = 0; count--;) {
		uint32_t function = sink_function_at(sink, code, pcs[count] - 1);
		uint64_t key = (uint64_t)stack << 32 | function;
		uint32_t frame = map_get(&sink->frame_by_key, key);
		if (frame == NO_INDEX)
			map_put(&sink->frame_by_key, key, frame = trace_write_frame(sink->writer, stack, function));
		stack = frame + 1;
	}
	map_put(&code->stack_by_hash, hash, stack);
	return stack;
}

const char *stacks_name_at(const struct code_views *code, uint64_t pc)
{
	struct code_place at = code_views_locate(code, pc - 1);
	const struct binary *binary = at.function == NO_INDEX ? NULL : at.view->module->binary;
	uint32_t symbol = binary ? binary->functions.items[at.function].symbol : NO_INDEX;
	return symbol == NO_INDEX ? "" : binary->symbols.items[symbol].name;
}

uint32_t locks_obtain(struct sink *sink, struct code_views *code, uint64_t address, enum lock_kind kind, uint32_t stack)
{
	uint32_t lock = locks_find(code, address);
	if (lock != NO_INDEX && sink->lock_kinds.items[lock] == kind)
		return lock;
	lock = trace_write_lock(sink->writer, code->trace_process, address, kind, stack);
	map_put(&code->lock_by_address, address, lock);
	VEC_PUSH(&sink->lock_kinds, (uint8_t)kind);
	VEC_EACH(view, &code->views) {
		const struct binary *binary = view->module->binary;
		if (address - view->bias - binary->start < binary->end - binary->start &&
		    !binary_code_range(binary, address - view->bias))
			VEC_PUSH(&sink->variables, (struct lock_variable){view->module, address - view->bias, lock});
	}
	return lock;
}

static int compare_variables(const void *left, const void *right)
{
	const struct lock_variable *a = left, *b = right;
	return a->module != b->module ? COMPARE(a->module->first_id, b->module->first_id)
				      : COMPARE(a->address, b->address);
}

void locks_write_names(struct sink *sink)
{
	AUTO_VEC VEC(struct variable_query) queries = {0};
	VEC_SORT(&sink->variables, compare_variables);
	for (size_t first = 0; first < sink->variables.count; first += queries.count) {
		const struct lock_variable *variables = &sink->variables.items[first];
		struct binary *binary = variables->module->binary;
		for (queries.count = 0; first + queries.count < sink->variables.count &&
					variables[queries.count].module == variables->module;)
			VEC_PUSH(&queries, (struct variable_query){variables[queries.count].address});
		variables_name(binary, queries.items, queries.count);
		for (size_t i = 0; i < queries.count; i++) {
			AUTO_FREE char *name = queries.items[i].name
						       ? queries.items[i].name
						       : must_format("%s+0x%" PRIx64, binary->name,
								     variables[i].address - binary->start);
			trace_write_lock_name(sink->writer, variables[i].lock, name);
		}
	}
}
