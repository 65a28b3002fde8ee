// Commands, their options, and how they end. Only this folder and the features' commands print or exit.
#pragma once

#include "base/error.h"

enum {
	EXIT_USAGE = 2,
	EXIT_REGRESSION = 3,
	EXIT_RECORD_FAILED = 125,
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127
};

// Stores an option's value at `target`.
typedef struct error *option_parser(const char *value, void *target);

struct option_spec {
	char letter;          // or 0
	const char *name;     // or NULL
	const char *argument; // its name in help, in brackets if it may be left out; NULL for a flag
	const char *help;
	option_parser *parse;
	void *target;
	const char *const *choices; // for OPTION_CHOICE; ends with NULL
};

// The targets are a bool, a const char *, two pattern_vec, two uint64_t and two doubles. Growth may be over 100%.
option_parser option_flag, option_text, option_pattern, option_label, option_duration, option_count, option_percent,
	option_growth;
// Its target is an int, which gets the choice's index.
#define OPTION_CHOICE(letter, name, argument, help, target, choices)                                                   \
	{                                                                                                              \
		letter, name, argument, help, NULL, target, choices                                                    \
	}

struct command {
	const char *name, *summary, *usage, *example;
	int (*run)(const struct command *command, int argc, char **argv);
	void (*print_more_help)(void); // or NULL
};

extern const struct command record_command, detach_command, doctor_command, list_command, info_command, report_command,
	tree_command, replay_command, export_command, top_command, sql_command, diff_command, view_command,
	index_command, symbolize_command;
// By enum kernel_kind, with NULL after them.
extern const char *const KERNEL_NAMES[];

// Each group of options ends with a zeroed one, and the groups with NULL. Handles --help and mistakes by exiting.
// Returns the index of the first operand. With `stop_at_operand`, what follows that is not looked at.
int command_parse(const struct command *command, int argc, char **argv, const struct option_spec *const *groups,
		  bool stop_at_operand);
_Noreturn void command_misuse(const struct command *command, const char *format, ...) PRINTF_LIKE(2);

// One line on stderr, with anything unprintable escaped.
void say(const char *format, ...) PRINTF_LIKE(1);
// Prints and destroys the error, if any. Returns the exit status: `failure` then, or if stdout could not be written.
int conclude(struct error *error, int failure);
// `text` as one word of a shell command. The caller frees it.
char *shell_quote(const char *text);
