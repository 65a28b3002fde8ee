// Turns --args, --when and --usdt into points.
#pragma once

#include "features/values/placing.h"
#include "probes/plan.h"

// Returns false if the function is not to be traced, because the condition cannot be tested on it.
bool captures_add(struct plan *plan, struct placer *placer, uint32_t function, const struct value_request *request);
void captures_end_module(struct plan *plan, const struct placer *placer);
// A call of `from` may end in `to`, whose returns must then capture its result. Returns whether that is new.
bool captures_pass_on(const struct plan *from_plan, uint32_t from, struct plan *to_plan, uint32_t to);
// Whether some of its calls write no event.
bool captures_are_guarded(const struct plan *plan, uint32_t function);
// Makes it record every exit, since those end other functions' calls too. Returns whether that is new.
bool captures_unguard_exits(struct plan *plan, uint32_t function);

// A static probe's number is its place among these.
struct chosen_marker {
	char *name;
	shape_vec shapes;
};

typedef VEC(struct chosen_marker) chosen_marker_vec;

void captures_add_markers(struct plan *plan, request_vec *requests, chosen_marker_vec *chosen);
