#include "features/locks/numbering.h"

#include "code/variables.h"
#include "features/locks/type_names.h"
#include <assert.h>
#include <inttypes.h>

enum {
	FEWEST_LOCKS_TO_SWEEP = 4096
};

struct known_lock {
	uint64_t address;
	uint64_t segments_begun; // by a flight recorder, at its last use
	uint32_t process, stack;
	uint32_t variable; // or NO_INDEX
	uint32_t sweeps;   // before it was numbered
	uint8_t kind;
	bool is_free;
};

// A place in a module's data. It serves every process that has the module.
struct lock_variable {
	struct binary *binary;
	uint64_t address;
	char *name; // NULL until it is looked up
};

struct lock_table {
	VEC(struct known_lock) known; // by number
	index_vec free;
	size_t used_after_sweep, named;
	uint32_t sweeps;
	VEC(struct lock_variable) variables;
	struct map variable_by_place;
};

struct process_locks {
	struct map by_address, by_futex;
	uint32_t sweeps; // of the table's, that those have caught up with
};

static struct lock_table *table_of(struct sink *sink)
{
	return FEATURE_STATE(sink, FEATURE_LOCKS, lock_table);
}

void locks_deinit_process(void *state)
{
	struct process_locks *locks = state;
	map_deinit(&locks->by_address);
	map_deinit(&locks->by_futex);
}

void locks_deinit_sink(void *state)
{
	struct lock_table *table = state;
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

// Without those whose numbers have been freed.
static struct process_locks *locks_of(const struct transcriber *at)
{
	struct process_locks *locks = FEATURE_STATE(at->code, FEATURE_LOCKS, process_locks);
	if (LIKELY(!at->sink->flight))
		return locks;
	const struct lock_table *table = table_of(at->sink);
	if (locks->sweeps != table->sweeps) {
		keep_current(table, locks->sweeps, &locks->by_address);
		keep_current(table, locks->sweeps, &locks->by_futex);
		locks->sweeps = table->sweeps;
	}
	return locks;
}

static uint32_t use(struct sink *sink, uint32_t lock)
{
	if (UNLIKELY(sink->flight) && lock != NO_INDEX)
		table_of(sink)->known.items[lock].segments_begun = sink->flight->begun;
	return lock;
}

uint32_t locks_find(const struct transcriber *at, uint64_t address)
{
	return use(at->sink, map_get(&locks_of(at)->by_address, address));
}

void locks_forget(const struct transcriber *at, uint64_t address)
{
	map_remove(&locks_of(at)->by_address, address);
}

enum lock_kind locks_kind(const struct transcriber *at, uint32_t lock)
{
	return table_of(at->sink)->known.items[lock].kind;
}

void locks_note_futex(const struct transcriber *at, uint64_t futex, uint32_t lock)
{
	map_put(&locks_of(at)->by_futex, futex, lock);
}

uint32_t locks_find_futex(const struct transcriber *at, uint64_t futex)
{
	return use(at->sink, map_get(&locks_of(at)->by_futex, futex));
}

struct lock_handle locks_hold(const struct transcriber *at, uint32_t lock)
{
	return (struct lock_handle){.lock = lock, .sweeps = table_of(at->sink)->sweeps};
}

uint32_t locks_recall(const struct transcriber *at, struct lock_handle handle)
{
	if (handle.lock == NO_INDEX)
		return NO_INDEX;
	const struct known_lock *known = &table_of(at->sink)->known.items[handle.lock];
	bool is_same = !known->is_free && known->sweeps <= handle.sweeps;
	return is_same ? use(at->sink, handle.lock) : NO_INDEX;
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

static uint32_t take_number(struct sink *sink)
{
	struct lock_table *table = table_of(sink);
	bool has_doubled = table->known.count >= 2 * table->used_after_sweep + FEWEST_LOCKS_TO_SWEEP;
	if (sink->flight && !table->free.count && has_doubled)
		sweep(table, sink->flight->dropped);
	if (table->free.count)
		return VEC_POP(&table->free);
	VEC_PUSH(&table->known, (struct known_lock){0});
	return (uint32_t)table->known.count - 1;
}

static uint32_t variable_at(struct lock_table *table, const struct code_views *code, uint64_t address)
{
	VEC_EACH(view, &code->views) {
		struct binary *binary = view->table->binary;
		uint64_t own_address = address - view->bias;
		if (own_address - binary->start >= binary->end - binary->start ||
		    binary_code_range(binary, own_address))
			continue;
		uint64_t place = hash_mix(hash_mix(0, (uintptr_t)binary), own_address);
		if (map_get(&table->variable_by_place, place) == NO_INDEX) {
			map_put(&table->variable_by_place, place, (uint32_t)table->variables.count);
			VEC_PUSH(&table->variables, (struct lock_variable){.binary = binary, .address = own_address});
		}
		return map_get(&table->variable_by_place, place);
	}
	return NO_INDEX;
}

uint32_t locks_obtain(const struct transcriber *at, uint64_t address, enum lock_kind kind, uint32_t stack)
{
	struct sink *sink = at->sink;
	struct lock_table *table = table_of(sink);
	uint32_t lock = locks_find(at, address);
	if (lock != NO_INDEX && table->known.items[lock].kind == kind)
		return lock;
	lock = take_number(sink);
	// A sweep may just have freed this very number, and the process must forget its old lock first.
	struct process_locks *own = locks_of(at);
	table->known.items[lock] = (struct known_lock){
		.address = address,
		.process = at->code->trace_process,
		.stack = stack,
		.variable = kind == LOCK_GIL ? NO_INDEX : variable_at(table, at->code, address),
		.sweeps = table->sweeps,
		.kind = (uint8_t)kind,
	};
	if (!sink->flight)
		trace_write_lock(sink->writer, at->code->trace_process, address, kind, stack);
	map_put(&own->by_address, address, lock);
	return use(sink, lock);
}

static int compare_variables(const void *left, const void *right)
{
	const struct lock_variable *a = *(const struct lock_variable *const *)left,
				   *b = *(const struct lock_variable *const *)right;
	return a->binary != b->binary ? COMPARE((uintptr_t)a->binary, (uintptr_t)b->binary)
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
		struct binary *binary = variables[0]->binary;
		queries.count = 0;
		while (first + queries.count < nameless.count &&
		       variables[queries.count]->binary == variables[0]->binary)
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
	struct lock_table *table = table_of(sink);
	name_variables(table);
	for (; !sink->flight && table->named < table->known.count; table->named++)
		write_name(table, sink->writer, (uint32_t)table->named);
}

void locks_write_snapshot(struct sink *sink, struct trace_writer *writer)
{
	const struct lock_table *table = table_of(sink);
	VEC_EACH(lock, &table->known)
		write_name(table, writer,
			   trace_write_lock(writer, lock->process, lock->address, lock->kind, lock->stack));
}
