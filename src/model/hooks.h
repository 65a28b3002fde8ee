// What the model asks of features. A kind of event needs none of this to reach visitors.
#pragma once

#include "trace/decoder.h"

// How users know a runtime's tasks.
struct task_terms {
	const char *noun, *plural, *heading;
	// The options that choose them, by id or start function and by label.
	const char *option, *label_option;
	// The first task starts in the runtime, at `main_start`, but people know it by `main_alias`.
	const char *main_start, *main_alias;
	// What stands for a borrower's start function, and for its reason to wait between two callbacks.
	const char *borrower_start, *borrower_idle;
	// Why a trace is not read to its end, as in "it has more ... than weft can hold".
	const char *too_many_live, *too_many_in_all;
};

struct event_stack {
	uint32_t stack;  // one of the trace's frames, plus one; or 0
	bool is_assumed; // it was not unwound at this event, but taken from an earlier one
};

struct model_hooks {
	const struct task_terms *task_terms;
	const struct wait_source *waits;

	// Returns false unless the event is the feature's and carries a stack, by which --under then goes.
	bool (*find_stack)(const struct trace *trace, const struct event *event, struct event_stack *found);

	// See instant.h. The second returns NULL unless the event is one of the feature's instants.
	bool (*has_instants)(const struct trace *trace);
	const char *(*name_instant)(const struct trace *trace, const struct event *event);
};

// Those of the first feature that has any.
static inline const struct task_terms *task_terms(void)
{
	FEATURES_WITH(i, model, task_terms) {
		return FEATURES[i]->model->task_terms;
	}
	__builtin_trap();
}
