// Gets at what a plan knows of one function. The workers of a parallel_for() may each use these on their own.
#pragma once

#include "probes/plan.h"

void plan_store_init(struct plan *plan);
void plan_store_deinit(struct plan *plan);

// Returns 0 for NULL.
uint8_t plan_number_reason(struct plan *plan, const char *reason);

static inline void plan_set_problem(struct plan *plan, uint32_t function, const char *reason)
{
	plan->functions[function].problem = reason ? plan_number_reason(plan, reason) : 0;
}

static inline const char *plan_problem(const struct plan *plan, uint32_t function)
{
	return plan->store.reasons[plan->functions[function].problem];
}

// Or NULL.
const struct function_extras *plan_extras(const struct plan *plan, uint32_t function);
// Whether every call of it must be timed, whatever that costs.
static inline bool plan_keeps(const struct plan *plan, uint32_t function)
{
	const struct function_extras *extras = plan->store.extras.count ? plan_extras(plan, function) : NULL;
	return plan->functions[function].root || (extras && extras->kept);
}

struct function_extras *plan_obtain_extras(struct plan *plan, uint32_t function);

static inline const point_vec *plan_points(const struct plan *plan, uint32_t function)
{
	return plan->functions[function].has_points ? &plan_extras(plan, function)->points : NULL;
}

// The calling worker's.
struct layout_workspace *plan_workspace(struct plan *plan);
// Decodes a function, and keeps the result.
void plan_store_code(struct plan *plan, uint32_t function);
// Without its instructions, and empty if it has not been decoded. Its links' probes may be changed.
struct code plan_outline(const struct plan *plan, uint32_t function);
link_vec plan_links(const struct plan *plan, uint32_t function);
// With them, which may lie in the workspace.
struct code plan_code(struct plan *plan, uint32_t function);

void plan_store_layout(struct plan *plan, uint32_t function, const struct layout *layout);
// `number` is what the function's `layout` is, or once was.
struct layout plan_layout(const struct plan *plan, uint32_t function, uint32_t number);

// What precedes a layout's moves in the store.
struct stored_layout {
	uint32_t stub_size, run_count, entry_size;
	uint32_t move_count : 31, has_points : 1;
};

static inline struct stored_layout plan_layout_sizes(const struct plan *plan, uint32_t function)
{
	uint32_t number = plan->functions[function].layout;
	return number ? *(const struct stored_layout *)arena_get(&plan->store.kept, number) : (struct stored_layout){0};
}

#define PLAN_BITMAP_COUNT 7

static inline struct bitmap *plan_bitmap(struct plan *plan, size_t index)
{
	struct bitmap *bitmaps[PLAN_BITMAP_COUNT] = {
		&plan->landmarks.roots,  &plan->landmarks.cases, &plan->landmarks.pins, &plan->landmarks.numbers,
		&plan->landmarks.guards, &plan->spare.free,      &plan->decoding.bytes};
	return bitmaps[index];
}

// A plan from the cache is seldom solved further, so its bitmaps stay packed until this is called. Whatever reads or
// changes one must call it first.
void plan_unpack_bitmaps(struct plan *plan);
void plan_pack_bitmaps(struct plan *plan, byte_vec *bytes);
// Replaces them by what that wrote. Takes over the memory.
void plan_adopt_bitmaps(struct plan *plan, uint8_t *bytes, size_t size);

// Frees what only further solving needs, and can make again.
void plan_trim(struct plan *plan);
// For a parallel_for() over `total` functions to call.
void plan_report_progress(const struct plan *plan, const char *step, uint64_t done, uint64_t total);
