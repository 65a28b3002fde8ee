#include <fcntl.h>
#include <stdio.h>

#include "base/pattern.h"
#include "cli/command.h"

static const struct command *const COMMANDS[] = {
	&record_command, &report_command,     &view_command, &tree_command, &replay_command, &sql_command,
	&diff_command,   &goroutines_command, &gc_command,   &cgo_command,  &locks_command,  &sched_command,
	&export_command, &info_command,       &top_command,  &list_command, &doctor_command, &detach_command,
};

static void print_overview(FILE *out)
{
	fputs("weft traces every function call of an unmodified Linux program.\n\n"
	      "  weft record -- COMMAND [ARG...]\n"
	      "  weft report\n\nCommands:\n",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(COMMANDS); i++)
		fprintf(out, "  %-11s %s\n", COMMANDS[i]->name, COMMANDS[i]->summary);
	fputs("\n'weft COMMAND --help' lists a command's options, and 'weft --version' names the release.\n", out);
}

static int refuse_command(const char *name)
{
	AUTO(patterns_deinit) pattern_vec guesses = {0};
	patterns_add(&guesses, name);
	for (size_t i = 0; i < ARRAY_SIZE(COMMANDS); i++)
		pattern_consider(guesses.items, COMMANDS[i]->name);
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
	for (size_t i = 0; i < ARRAY_SIZE(COMMANDS); i++)
		if (!strcmp(argv[1], COMMANDS[i]->name))
			return COMMANDS[i]->run(COMMANDS[i], argc - 1, argv + 1);
	return refuse_command(argv[1]);
}
