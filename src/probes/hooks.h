// What features may do while a module is planned. Any hook may be NULL, and all run on the thread that plans.
//
// A feature acts on a plan through requests.h: it adds points, selects or excludes functions, and leaves notices.
// It may also keep state in `plan->features`, and give the agent a table in `plan->feature_tables`.
#pragma once

#include "base/feature.h"
#include "base/pattern.h"
#include "probes/plan.h"

// What a feature's options want with the names of functions.
enum name_use {
	NAMES_UNUSED,
	NAMES_REFINE, // they only apply to functions that are traced anyway
	NAMES_SELECT, // they ask for functions, even in a runtime
};

// A feature's option that one of a function's names matched.
struct name_match {
	const void *option; // NULL while none has
	bool selects;       // it asks for the function to be traced
	bool insists;       // even against -N
};

struct probe_hooks {
	// A selection keeps so many bytes for the feature's settings. They start zeroed.
	size_t settings_size;
	void (*deinit_settings)(void *settings);

	// Looks at a new module, whatever is to be recorded. It may find the module untraceable.
	void (*recognise)(struct plan *plan, struct selection *selection);
	// Adds the points that the settings ask for, once every feature has looked at the module.
	void (*add_points)(struct plan *plan, struct selection *selection);
	// Frees the feature's entry in `plan->features`, which is not NULL.
	void (*destroy_state)(void *state);

	// Whether the function is part of a language's runtime, and so traced only on request. It is asked only of a
	// module for which the feature keeps state.
	bool (*is_runtime)(const struct plan *plan, uint32_t function);
	// Selects functions for what they are, after all that were selected by name.
	void (*select)(struct plan *plan, struct selection *selection);

	// For options that take the names of functions. A feature has all of these five, or none.
	enum name_use (*name_use)(const struct selection *selection);
	bool (*needs_pass)(const struct selection *selection, enum pattern_pass pass);
	// Is shown each of a function's names, with the same `match`. Returns whether this one matches.
	bool (*match_name)(struct selection *selection, enum pattern_pass pass, const char *raw, const char *plain,
			   struct name_match *match);
	// A function that matched is about to be selected. Returns false to keep it from that.
	bool (*apply_match)(struct plan *plan, uint32_t function, const void *option);
	// No more of the module's functions will match.
	void (*end_matches)(struct plan *plan);

	// While plans are solved, for functions that have points at their entries or returns. Each returns whether it
	// changed any. A call of `from` may end in `to`.
	bool (*follow_jump)(const struct plan *from_plan, uint32_t from, struct plan *to_plan, uint32_t to);
	// The function's exits end other functions' calls too, so none of them may go unrecorded.
	bool (*share_exits)(struct plan *plan, uint32_t function);
};
