// What a budget has learnt of a large module, kept in the cache for the next recording of the same command.
//
// Finding the hot functions of a compiler or an interpreter costs as much as many seconds of a budget. With this, a
// later recording starts where the last one ended. The first starts from the plan: tiny functions are only counted.
#pragma once

#include "control/catalog.h"
#include "control/ledger.h"

struct budget_memory {
	const char *command;
	double percent;
	bool may_count;
	bool spares_outermost;     // calls, such as a server's requests, which any stall lies within
	bool has_chosen_functions; // the user has, and wants their calls if the budget allows
};

// The catalog's lock is held for these.
// For a module that has been solved, and that no process has had yet. Sets its wanted modes, and appends them.
void memory_recall(const struct budget_memory *memory, struct module *module, probe_change_vec *changes);
void memory_keep(const struct budget_memory *memory, struct catalog *catalog, const struct ledger *ledger);
