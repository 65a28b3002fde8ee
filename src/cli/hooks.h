// What the commands that read a trace ask of features.
#pragma once

#include "cli/command.h"
#include "model/pass.h"

struct json;
struct reading;
struct scene;

// Whose critical paths a timeline is to show. With neither text, it is those of the calls that stand out.
struct path_wish {
	const struct command *command;
	const char *call_id, *glob;
};

typedef VEC(struct option_spec) filter_option_vec;

struct command_hooks {
	// Its own commands, with NULL after them, and the name of the one that help lists just before them: the core's
	// or an earlier feature's.
	const struct command *const *commands;
	const char *listed_after;

	// Appends options that set the filter, for every command that has filters.
	void (*add_filters)(filter_option_vec *options, struct filter *filter);

	// Returns NULL, or a caveat if the recording kept only the calls that met some condition of the feature's.
	const char *(*describe_condition)(const struct trace *trace);

	// For its results in the viewer's data. The first adds visitors to the pass and returns its state, or NULL if
	// the trace has nothing for it. Once the pass has run, the second adds to the open JSON result and frees that
	// state.
	void *(*begin_section)(struct pass *pass);
	void (*write_section)(struct reading *reading, void *state);
	// Adds steps to a scene that has yet to be played, and their explanation to the viewer's data unless that is
	// NULL.
	struct error *(*mark_paths)(struct reading *reading, const struct path_wish *wish, struct scene *scene,
				    struct json *page);
	// Adds the explanation of one call, with its path, to an open object for the viewer.
	struct error *(*explain_call)(struct reading *reading, int64_t id, struct json *json);
};
