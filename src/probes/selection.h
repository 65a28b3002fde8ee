// Which functions the user asked for.
#pragma once

#include "features/go/plan.h"
#include "features/values/points.h"

struct trigger {
	pattern_vec glob; // just one
	char *text;
	uint64_t limit_ns;
};

typedef VEC(struct trigger) trigger_vec;

struct selection {
	pattern_vec only, never, modules; // -F, -N and -L
	pattern_vec roots;                // --under
	trigger_vec triggers;
	request_vec arguments, markers; // --args and --usdt
	VEC(struct condition *) conditions;
	chosen_marker_vec chosen_markers;
	struct goroutine_choice choice;
	bool cgo;          // the stages of cgo calls too, whatever the rest says
	bool sched, locks; // the points for those
	bool whole;        // a Go module's runtime too
	uint8_t purpose;   // enum plan_purpose
};

void selection_deinit(struct selection *selection);
// Whether any of the module's functions can be selected.
bool selection_has_module(struct selection *selection, const struct binary *binary);
// Selects functions in a group of modules, among which an exact name wins over a glob.
void selection_apply(struct selection *selection, struct plan *const *plans, size_t count);
