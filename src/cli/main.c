// Finds the command that was asked for, and runs it.
#include <assert.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/pattern.h"
#include "cli/command.h"
#include "cli/hooks.h"

static const struct command *const CORE_COMMANDS[] = {
	&record_command, &report_command, &view_command,   &tree_command,   &replay_command,
	&sql_command,    &diff_command,   &export_command, &index_command,  &symbolize_command,
	&info_command,   &top_command,    &list_command,   &doctor_command, &detach_command,
};

// In the order of help.
static VEC(const struct command *) commands;

// Returns the count if there is none.
static size_t find_command(const char *name)
{
	size_t at = 0;
	while (at < commands.count && strcmp(commands.items[at]->name, name) != 0)
		at++;
	return at;
}

static void insert_command(size_t at, const struct command *command)
{
	assert(at <= commands.count);
	VEC_PUSH(&commands, command);
	for (size_t i = commands.count - 1; i > at; i--)
		commands.items[i] = commands.items[i - 1];
	commands.items[at] = command;
}

static void gather_commands(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(CORE_COMMANDS); i++)
		VEC_PUSH(&commands, CORE_COMMANDS[i]);
	FEATURES_WITH(i, commands, commands) {
		const struct command_hooks *hooks = FEATURES[i]->commands;
		size_t first = find_command(hooks->listed_after) + 1;
		for (size_t j = 0; hooks->commands[j]; j++)
			insert_command(first + j, hooks->commands[j]);
	}
}

static void print_overview(FILE *out)
{
	fputs("weft traces every function call of an unmodified Linux program.\n\n"
	      "  weft record -- COMMAND [ARG...]\n"
	      "  weft report\n\nCommands:\n",
	      out);
	VEC_EACH(command, &commands)
		fprintf(out, "  %-11s %s\n", (*command)->name, (*command)->summary);
	fputs("\n'weft COMMAND --help' lists a command's options, and 'weft --version' names the release.\n", out);
}

static int refuse_command(const char *name)
{
	AUTO(patterns_deinit) pattern_vec guesses = {0};
	patterns_add(&guesses, name);
	VEC_EACH(command, &commands)
		pattern_consider(guesses.items, (*command)->name);
	if (guesses.items->near[0].name)
		say("there is no command '%s'; did you mean '%s'?", name, guesses.items->near[0].name);
	else
		say("there is no command '%s'; 'weft --help' lists them", name);
	return EXIT_USAGE;
}

// Otherwise a file that weft opens could take a closed one's number, and its messages. A command finds them closed.
static void hold_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY | O_CLOEXEC) < 0)
			return;
}

int main(int argc, char **argv)
{
	hold_standard_descriptors();
	gather_commands();
	if (argc < 2) {
		print_overview(stderr);
		return EXIT_USAGE;
	}
	char help_option[] = "--help";
	if (!strcmp(argv[1], "help") && argc > 2) {
		argv[1] = argv[2];
		argv[2] = help_option;
	}
	if (!strcmp(argv[1], "--version")) {
		puts("weft " WEFT_VERSION);
		return conclude(NULL, EXIT_FAILURE);
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
		print_overview(stdout);
		return conclude(NULL, EXIT_FAILURE);
	}
	size_t found = find_command(argv[1]);
	if (found == commands.count)
		return refuse_command(argv[1]);
	const struct command *command = commands.items[found];
	return command->run(command, argc - 1, argv + 1);
}
