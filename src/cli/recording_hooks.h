// What the commands that trace a program, or list its functions, ask of features.
#pragma once

#include "cli/command.h"
#include "control/options.h"
#include "present/table.h"

typedef VEC(struct option_spec) option_vec;

// Any may be NULL.
struct recording_hooks {
	// Appends options that choose what is traced, which `record` and `top` both have.
	void (*add_choices)(struct record_options *options, option_vec *specs);
	// Appends the rest of `record`'s.
	void (*add_options)(struct record_options *options, option_vec *specs);
	// All have been read. It sets what they imply, and exits if they do not go together.
	void (*settle)(const struct command *command, struct record_options *options);

	// The command that best shows what the feature was asked to record, or NULL. An earlier feature's wins.
	const char *(*reader)(const struct record_options *options);
	// Adds to what `record` says at its end.
	void (*summarise)(const struct record_options *options, const struct record_result *result);
	// Adds to `list`'s result, in text or JSON.
	void (*list)(const struct binary *binary, enum output_format format, struct json *json);
};
