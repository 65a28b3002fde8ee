// Which functions the user asked for.
#pragma once

#include "base/pattern.h"
#include "plan/plan.h"

struct selection {
	pattern_vec only, never, modules; // -F, -N and -L
};

void selection_deinit(struct selection *selection);
// Whether any of the module's functions can be selected.
bool selection_has_module(struct selection *selection, const struct binary *binary);
// Selects functions in a group of modules, among which an exact name wins over a glob.
void selection_apply(struct selection *selection, struct plan *const *plans, size_t count);
