// The code and locks of one process, as the drain needs to know it. The drain's lock is held.
#pragma once

#include "control/catalog.h"
#include "trace/format.h"

struct code_view {
	uint64_t bias;
	struct module *module;
	const struct bitmap *coverage;
};

enum {
	TARGET_CACHE_SIZE = 256
};

struct code_views {
	VEC(struct code_view) views;
	uint32_t trace_process;
	struct map stack_by_hash, lock_by_address, lock_by_futex;
	uint32_t lock_sweeps;                         // of the sink's, that those two have caught up with
	const struct plan *go_runtimes[MAX_RUNTIMES]; // by their numbers, and then NULL
	uint64_t cache[TARGET_CACHE_SIZE]; // a tail call's target, shifted left, and whether it will report its exit
};

static inline const struct code_view *code_views_find(const struct code_views *code, uint64_t address)
{
	VEC_EACH(view, &code->views) {
		const struct binary *binary = view->module->binary;
		if (address - view->bias - binary->code_start < binary->code_end - binary->code_start)
			return view;
	}
	return NULL;
}

struct code_place {
	const struct code_view *view; // or NULL
	uint32_t function;            // in that module; or NO_INDEX
};

static inline struct code_place code_views_locate(const struct code_views *code, uint64_t pc)
{
	const struct code_view *view = code_views_find(code, pc);
	return (struct code_place){view, view ? binary_function_at(view->module->binary, pc - view->bias) : NO_INDEX};
}
