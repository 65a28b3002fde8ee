// A feature is a folder under features/ that plugs into the core's layers. Each layer says in its hooks.h what it
// asks of features, and reaches them only through FEATURES.
#pragma once

#include <stddef.h>

// Where a layer lets features keep state, it has an array of so many pointers, in the order of FEATURES.
#define MAX_FEATURES 10

// Any of the hooks may be NULL.
struct feature {
	const char *name;

	// Recording
	const struct code_hooks *code;
	const struct probe_hooks *probes;
	const struct capture_hooks *capture;
	const struct control_hooks *control;
	const struct recording_hooks *recording; // its options

	// Reading
	const struct trace_hooks *trace;
	const struct model_hooks *model;
	const struct present_hooks *present;
	const struct query_hooks *query;
	const struct command_hooks *commands;
};

extern const struct feature *const FEATURES[];
extern const size_t FEATURE_COUNT;

// Loops over the indexes of the features that have this hook, as in FEATURES_WITH(i, probes, select).
#define FEATURES_WITH(index, layer, hook)                                                                              \
	for (size_t index = 0; index < FEATURE_COUNT; index++)                                                         \
		if (!FEATURES[index]->layer || !FEATURES[index]->layer->hook)                                          \
			continue;                                                                                      \
		else
