// Which functions the user asked for.
#pragma once

#include "plan/go.h"

struct selection {
	pattern_vec only, never, modules; // -F, -N and -L
	struct goroutine_choice choice;
	bool cgo;          // the stages of cgo calls too, whatever the rest says
	bool sched, locks; // the points for those
	bool whole;        // a Go module's runtime too
};

void selection_deinit(struct selection *selection);
// Whether any of the module's functions can be selected.
bool selection_has_module(struct selection *selection, const struct binary *binary);
// Selects functions in a group of modules, among which an exact name wins over a glob.
void selection_apply(struct selection *selection, struct plan *const *plans, size_t count);
