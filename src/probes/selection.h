// Which functions the user asked for.
#pragma once

#include "base/pattern.h"
#include "probes/plan.h"

struct trigger {
	pattern_vec glob; // just one
	char *text;
	uint64_t limit_ns;
};

typedef VEC(struct trigger) trigger_vec;

struct selection {
	pattern_vec only, never, modules; // -F, -N and -L
	pattern_vec roots;                // --under
	pattern_vec kept;                 // --keep
	trigger_vec triggers;
	bool whole;                   // runtimes too
	uint8_t purpose;              // enum plan_purpose
	void *features[MAX_FEATURES]; // each feature's settings, or NULL if it has none
};

void selection_init(struct selection *selection);
void selection_deinit(struct selection *selection);
// Whether any of the module's functions can be selected.
bool selection_has_module(struct selection *selection, const struct binary *binary);
// Whether they are traced without being named.
bool selection_is_usual_module(const struct selection *selection, const struct binary *binary);
// Selects functions in a group of modules, among which an exact name wins over a glob.
void selection_apply(struct selection *selection, struct plan *const *plans, size_t count);
