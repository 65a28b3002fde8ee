// What the commands that trace a program share: its options, and how they end.
#pragma once

#include "cli/recording_hooks.h"
#include "control/record.h"

// Parses the command line, with the command's own options too. Call recording_deinit() afterwards.
void recording_parse(struct record_options *options, const struct command *command, int argc, char **argv,
		     const struct option_spec *own);
// Then has the features settle what their options imply. Exits if some do not go together.
void recording_settle(struct record_options *options, const struct command *command);
// Prints them, and frees them.
void recording_say_notices(struct record_result *result);
// A line on a terminal, for work that takes long.
progress_callback recording_show_progress;
option_parser option_pid, option_limit, option_flight, option_trigger;
// Prints the notices and the error, if there is one, and destroys them.
int recording_exit_status(struct record_result *result, struct error *error);
void recording_deinit(struct record_options *options);
// As in "process 42 and 3 others", for `count` in all. The caller frees it.
char *recording_describe_pids(const struct record_options *options, size_t count);
