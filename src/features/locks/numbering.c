#include "features/locks/numbering.h"

#include <assert.h>
#include <inttypes.h>

#include "code/variables.h"
#include "features/locks/type_names.h"

enum {
	FEWEST_LOCKS_TO_SWEEP = 4096,
	MAX_CACHED_STACKS = 1 << 17,
	// A flight recorder keeps every frame, and a program that recurses can make new ones for ever.
	MAX_FLIGHT_FRAMES = 1 << 18,
};

// Returns the frame's number plus one, or 0 if there is no room for it.
static uint32_t obtain_frame(struct sink *sink, uint32_t caller, uint32_t function)
{
	uint64_t key = (uint64_t)caller << 32 | function;
	uint32_t frame = map_get(&sink->frame_by_key, key);
	// Those without a caller are no more than the functions.
	bool is_full = sink->flight && caller && sink->frame_by_key.count >= MAX_FLIGHT_FRAMES;
	if (frame == NO_INDEX && !is_full)
		map_put(&sink->frame_by_key, key, frame = trace_write_frame(sink->writer, caller, function));
	return frame + 1;
}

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
		stack = obtain_frame(sink, stack, function);
		if (stack)
			continue;
		sink_notice(sink,
			    "there are too many different stacks to keep, so newer waits lack their outer frames");
		stack = obtain_frame(sink, 0, function);
	}
	if (code->stack_by_hash.count >= MAX_CACHED_STACKS)
		map_clear(&code->stack_by_hash);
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

void lock_table_deinit(struct lock_table *table)
{
	VEC_EACH(variable, &table->variables)
		free(variable->name);
	VEC_FREE(&table->variables);
	VEC_FREE(&table->known);
	VEC_FREE(&table->free);
	map_deinit(&table->variable_by_place);
}

// A lock that was numbered after the process last looked is another process's.
static void keep_current(const struct lock_table *table, uint32_t sweeps, struct map *map)
{
	struct map kept = {0};
	for (size_t i = 0; i < map->capacity; i++) {
		uint32_t number = map->slots[i].value_plus_one - 1;
		const struct known_lock *lock = number == NO_INDEX ? NULL : &table->known.items[number];
		if (lock && !lock->is_free && lock->sweeps <= sweeps)
			map_put(&kept, map->slots[i].key, number);
	}
	map_deinit(map);
	*map = kept;
}

void locks_catch_up(const struct lock_table *table, struct code_views *code)
{
	keep_current(table, code->lock_sweeps, &code->lock_by_address);
	keep_current(table, code->lock_sweeps, &code->lock_by_futex);
	code->lock_sweeps = table->sweeps;
}

static void sweep(struct lock_table *table, uint64_t segments_dropped)
{
	assert(!table->free.count);
	for (uint32_t number = 0; number < table->known.count; number++) {
		struct known_lock *lock = &table->known.items[number];
		lock->is_free = lock->segments_begun <= segments_dropped;
		if (lock->is_free)
			VEC_PUSH(&table->free, number);
	}
	table->used_after_sweep = table->known.count - table->free.count;
	table->sweeps++;
}

static uint32_t take_number(struct sink *sink, struct code_views *code)
{
	struct lock_table *table = &sink->locks;
	bool has_doubled = table->known.count >= 2 * table->used_after_sweep + FEWEST_LOCKS_TO_SWEEP;
	if (sink->flight && !table->free.count && has_doubled) {
		sweep(table, sink->flight->dropped);
		locks_catch_up(table, code);
	}
	if (table->free.count)
		return VEC_POP(&table->free);
	VEC_PUSH(&table->known, (struct known_lock){0});
	return (uint32_t)table->known.count - 1;
}

static uint32_t variable_at(struct lock_table *table, const struct code_views *code, uint64_t address)
{
	VEC_EACH(view, &code->views) {
		const struct binary *binary = view->module->binary;
		uint64_t own_address = address - view->bias;
		if (own_address - binary->start >= binary->end - binary->start ||
		    binary_code_range(binary, own_address))
			continue;
		uint64_t place = hash_mix(hash_mix(0, (uintptr_t)view->module), own_address);
		if (map_get(&table->variable_by_place, place) == NO_INDEX) {
			map_put(&table->variable_by_place, place, (uint32_t)table->variables.count);
			VEC_PUSH(&table->variables,
				 (struct lock_variable){.module = view->module, .address = own_address});
		}
		return map_get(&table->variable_by_place, place);
	}
	return NO_INDEX;
}

uint32_t locks_obtain(struct sink *sink, struct code_views *code, uint64_t address, enum lock_kind kind, uint32_t stack)
{
	struct lock_table *table = &sink->locks;
	uint32_t lock = locks_find(sink, code, address);
	if (lock != NO_INDEX && table->known.items[lock].kind == kind)
		return lock;
	lock = take_number(sink, code);
	table->known.items[lock] = (struct known_lock){.address = address,
						       .segments_begun = sink->flight ? sink->flight->begun : 0,
						       .process = code->trace_process,
						       .stack = stack,
						       .variable = variable_at(table, code, address),
						       .sweeps = table->sweeps,
						       .kind = (uint8_t)kind};
	if (!sink->flight)
		trace_write_lock(sink->writer, code->trace_process, address, kind, stack);
	map_put(&code->lock_by_address, address, lock);
	return lock;
}

static int compare_variables(const void *left, const void *right)
{
	const struct lock_variable *a = *(const struct lock_variable *const *)left,
				   *b = *(const struct lock_variable *const *)right;
	return a->module != b->module ? COMPARE((uintptr_t)a->module, (uintptr_t)b->module)
				      : COMPARE(a->address, b->address);
}

static void name_variables(struct lock_table *table)
{
	AUTO_VEC VEC(struct lock_variable *) nameless = {0};
	AUTO_VEC VEC(struct variable_query) queries = {0};
	VEC_EACH(variable, &table->variables)
		if (!variable->name)
			VEC_PUSH(&nameless, variable);
	VEC_SORT(&nameless, compare_variables);
	for (size_t first = 0; first < nameless.count; first += queries.count) {
		struct lock_variable **variables = &nameless.items[first];
		struct binary *binary = variables[0]->module->binary;
		queries.count = 0;
		while (first + queries.count < nameless.count &&
		       variables[queries.count]->module == variables[0]->module)
			VEC_PUSH(&queries, (struct variable_query){variables[queries.count]->address});
		variables_name(binary, queries.items, queries.count, is_lock_type);
		for (size_t i = 0; i < queries.count; i++) {
			uint64_t offset = variables[i]->address - binary->start;
			char *name = queries.items[i].name;
			variables[i]->name = name ? name : must_format("%s+0x%" PRIx64, binary->name, offset);
		}
	}
}

static void write_name(const struct lock_table *table, struct trace_writer *writer, uint32_t lock)
{
	uint32_t variable = table->known.items[lock].variable;
	if (variable != NO_INDEX && table->variables.items[variable].name)
		trace_write_lock_name(writer, lock, table->variables.items[variable].name);
}

void locks_write_names(struct sink *sink)
{
	struct lock_table *table = &sink->locks;
	name_variables(table);
	for (; !sink->flight && table->named < table->known.count; table->named++)
		write_name(table, sink->writer, (uint32_t)table->named);
}

void locks_write_records(const struct sink *sink, struct trace_writer *writer)
{
	VEC_EACH(lock, &sink->locks.known)
		write_name(&sink->locks, writer,
			   trace_write_lock(writer, lock->process, lock->address, lock->kind, lock->stack));
}
