// The code of one process, as the drain needs to know it.
#pragma once

#include "base/bitmap.h"
#include "capture/dictionary.h"
#include "capture/hooks.h"
#include "target/remote.h"

// A module in the process.
struct code_view {
	const struct module_table *table;
	struct known_module *module;
	uint64_t bias;
	uint64_t stubs_start, stubs_size;
	uint8_t runtime;        // its number among the process's runtimes, plus one; or 0
	struct bitmap coverage; // the functions whose exits will be seen after a tail call to them
};

typedef VEC(struct code_view) code_view_vec;

enum {
	TARGET_CACHE_SIZE = 256
};

struct code_views {
	code_view_vec views;
	uint64_t agent_start, agent_size; // of its code
	struct remote remote;             // control's, which lasts as long as the process has a reader
	uint32_t trace_process;
	struct map stack_by_hash;
	uint64_t targets[TARGET_CACHE_SIZE]; // of tail calls, shifted left, and whether each will report its exit
	void *features[MAX_FEATURES];
};

struct code_place {
	const struct code_view *view; // or NULL
	uint32_t function;            // in that module; or NO_INDEX
};

void code_views_deinit(struct code_views *code);
// Takes over the views, whose `module` it sets.
void code_views_replace(struct code_views *code, struct dictionary *dictionary, code_view_vec views);

// NULL outside any module's code.
const struct code_view *code_views_find(const struct code_views *code, uint64_t address);
struct code_place code_views_locate(const struct code_views *code, uint64_t pc);
// Whether the exit of the code that a tail call has led to will be seen.
bool code_views_cover(struct code_views *code, uint64_t target);
// The trace's number for the function at `pc`, plus one; or 0.
uint32_t code_views_number(const struct code_views *code, struct dictionary *dictionary, uint64_t pc);
// The raw name of the function that `pc` returns to, or "".
const char *code_views_caller_name(const struct code_views *code, uint64_t pc);
