// What the ids and addresses of one module's functions mean. Control makes the table, and nothing in it changes
// afterwards, so the drain reads it without a lock.
#pragma once

#include "base/vec.h"

struct module_table;

// A module may have millions of functions and few of them run, so they are looked up as they are needed.
struct module_lookups {
	// The index of the function at an address in the file, or NO_INDEX.
	uint32_t (*function_at)(const struct module_table *table, uint64_t address);
	uint64_t (*address_of)(const struct module_table *table, uint32_t index);
	// Its own symbol, or "".
	const char *(*symbol_of)(const struct module_table *table, uint32_t index);
	// Appends all its raw names, the one to show first.
	void (*names_of)(const struct module_table *table, uint32_t index, string_vec *names);
	// A longer call asks for a snapshot; or 0.
	uint64_t (*trigger_ns_of)(const struct module_table *table, uint32_t index);
};

struct module_table {
	const struct module_lookups *lookups;
	const char *path, *name, *build_id;
	uint32_t first_id, function_count; // function n's events carry the id `first_id + n`
	uint64_t code_start, code_end;
	bool has_runtime; // that schedules tasks of its own
	// Only for features, which read the parts that are fixed once the module has been planned.
	struct binary *binary;
	const struct plan *plan;
};

enum function_trait {
	TRAIT_TRACED = 1,
	TRAIT_ROOT = 2,
	TRAIT_MUST_STAY = 4, // it may not be demoted
	TRAIT_TINY = 8,      // it is too short for the clock, so timing it again would tell nothing
	TRAIT_KEPT = 16,     // the user has asked for every call
};

struct skipped_function {
	uint64_t address;
	char *symbol;
	const char *reason;
};

// What became of a module's functions. It comes with each load, since another process may need more of them.
struct module_report {
	const struct module_table *table;
	uint8_t *traits; // for each function
	bool in_scope;   // its functions could be selected
	uint64_t selected, traced;
	VEC(struct skipped_function) skipped; // that no earlier report had
};
