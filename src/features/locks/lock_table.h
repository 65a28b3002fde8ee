// The locks that the trace has numbered. locks.c keeps it.
#pragma once

#include "base/map.h"
#include "control/catalog.h"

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
	struct module *module;
	uint64_t address;
	char *name; // NULL until it is looked up
};

// A flight recorder gives a lock's number to another once its window has no event of it.
struct lock_table {
	VEC(struct known_lock) known; // by number
	index_vec free;
	size_t used_after_sweep, named;
	uint32_t sweeps;
	VEC(struct lock_variable) variables;
	struct map variable_by_place;
};

void lock_table_deinit(struct lock_table *table);
