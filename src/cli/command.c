#include "cli/command.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/bytes.h"
#include "base/pattern.h"
#include "base/units.h"
#include "present/escape.h"

enum {
	FIRST_LONG_OPTION = 256,
	HELP_COLUMN = 30
};

typedef VEC(const struct option_spec *) spec_vec;

struct error *option_flag(const char *value, void *target)
{
	(void)value;
	*(bool *)target = true;
	return NULL;
}

struct error *option_text(const char *value, void *target)
{
	*(const char **)target = value;
	return NULL;
}

struct error *option_pattern(const char *value, void *target)
{
	patterns_add(target, value);
	return NULL;
}

struct error *option_label(const char *value, void *target)
{
	if (!strchr(value, '=') || *value == '=')
		return error_create("'%s' is not a label; write KEY=VALUE, as in role=server", value);
	return option_pattern(value, target);
}

struct error *option_duration(const char *value, void *target)
{
	return parse_duration(value, target);
}

struct error *option_count(const char *value, void *target)
{
	return parse_count(value, target);
}

struct error *option_growth(const char *value, void *target)
{
	char *end;
	double percent = strtod(value, &end);
	*(double *)target = percent;
	if (end == value || (*end && strcmp(end, "%") != 0) || !(percent >= 0))
		return error_create("'%s' is not a percentage, such as 10%%", value);
	return NULL;
}

struct error *option_percent(const char *value, void *target)
{
	if (error_discard(option_growth(value, target)) || *(double *)target > 100)
		return error_create("'%s' is not a percentage from 0 to 100", value);
	return NULL;
}

static char *list_choices(const char *const *choices)
{
	byte_vec text = {0};
	for (; *choices; choices++) {
		bytes_append(&text, *choices, strlen(*choices));
		if (!choices[1])
			break;
		const char *separator = choices[2] ? ", " : " or ";
		bytes_append(&text, separator, strlen(separator));
	}
	VEC_PUSH(&text, 0);
	return (char *)text.items;
}

static struct error *parse_choice(const struct option_spec *spec, const char *value)
{
	for (int i = 0; spec->choices[i]; i++) {
		if (!strcmp(spec->choices[i], value)) {
			*(int *)spec->target = i;
			return NULL;
		}
	}
	AUTO_FREE char *choices = list_choices(spec->choices);
	return error_create("'%s' is not one of %s", value, choices);
}

__attribute__((format(printf, 1, 0))) static void say_list(const char *format, va_list arguments,
							   const char *help_command)
{
	char text[8192];
	vsnprintf(text, sizeof(text), format, arguments);
	AUTO_FREE char *escaped = escape_text(text, "");
	fflush(stdout);
	if (help_command)
		fprintf(stderr, "weft: %s; see 'weft %s --help'\n", escaped, help_command);
	else
		fprintf(stderr, "weft: %s\n", escaped);
}

void say(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	say_list(format, arguments, NULL);
	va_end(arguments);
}

void command_misuse(const struct command *command, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	say_list(format, arguments, command->name);
	va_end(arguments);
	_exit(EXIT_USAGE);
}

int conclude(struct error *error, int failure)
{
	if (!error && (fflush(stdout) || ferror(stdout)))
		error = error_from_errno("cannot write the output");
	if (!error)
		return 0;
	say("%s", error->message);
	error_destroy(error);
	return failure;
}

char *shell_quote(const char *text)
{
	if (*text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./,:=@")])
		return must_strdup(text);
	byte_vec quoted = {0};
	VEC_PUSH(&quoted, '\'');
	for (; *text; text++)
		bytes_append(&quoted, *text == '\'' ? "'\\''" : text, *text == '\'' ? 4 : 1);
	bytes_string(&quoted, "'");
	return (char *)quoted.items;
}

static char *spelling_of(const struct option_spec *spec)
{
	return spec->name ? must_format("--%s", spec->name) : must_format("-%c", spec->letter);
}

static _Noreturn void print_help(const struct command *command, const spec_vec *specs)
{
	printf("%s\n\nUsage: %s\n\n", command->summary, command->usage);
	VEC_EACH(entry, specs) {
		const struct option_spec *spec = *entry;
		AUTO_FREE char *spelling = spelling_of(spec);
		AUTO_FREE char *choices = spec->choices ? list_choices(spec->choices) : NULL;
		int width = spec->letter && spec->name ? printf("  -%c, %s", spec->letter, spelling)
						       : printf("  %s%s", spec->letter ? "" : "    ", spelling);
		width += spec->argument ? printf(" %s", spec->argument) : 0;
		printf("%*s%s%s%s\n", MAX(HELP_COLUMN - width, 2), "", spec->help, choices ? ": " : "",
		       choices ? choices : "");
	}
	if (command->print_more_help)
		command->print_more_help();
	printf("%sExample: %s\n", specs->count ? "\n" : "", command->example);
	_exit(conclude(NULL, EXIT_FAILURE));
}

static _Noreturn void refuse_option(const struct command *command, const spec_vec *specs, const char *word)
{
	char *given = optopt && word[1] != '-' ? must_format("-%c", optopt) : must_strndup(word, strcspn(word, "="));
	struct pattern guess = {.text = given};
	VEC_EACH(spec, specs) {
		char *spelling = spelling_of(*spec);
		if (!strcmp(spelling, given))
			command_misuse(command, "%s takes no value", given);
		if ((*spec)->name)
			pattern_consider(&guess, spelling);
	}
	if (guess.near[0].name)
		command_misuse(command, "%s has no option %s; did you mean %s?", command->name, given,
			       guess.near[0].name);
	command_misuse(command, "%s has no option %s", command->name, given);
}

static void apply(const struct command *command, const spec_vec *specs, int found)
{
	for (size_t i = 0; i < specs->count; i++) {
		const struct option_spec *spec = specs->items[i];
		if (found != spec->letter && found != FIRST_LONG_OPTION + (int)i)
			continue;
		struct error *error = spec->choices ? parse_choice(spec, optarg) : spec->parse(optarg, spec->target);
		if (error)
			command_misuse(command, "%s: %s", spelling_of(spec), error->message);
	}
}

static int need_of_argument(const struct option_spec *spec)
{
	if (!spec->argument)
		return no_argument;
	bool is_in_brackets = *spec->argument == '[' && spec->argument[strlen(spec->argument) - 1] == ']';
	return is_in_brackets ? optional_argument : required_argument;
}

int command_parse(const struct command *command, int argc, char **argv, const struct option_spec *const *groups,
		  bool stop_at_operand)
{
	AUTO_VEC spec_vec specs = {0};
	AUTO_VEC VEC(struct option) names = {0};
	AUTO_VEC byte_vec letters = {0};
	bytes_append(&letters, stop_at_operand ? "+:h" : ":h", stop_at_operand ? 3 : 2);
	for (; *groups; groups++) {
		for (const struct option_spec *spec = *groups; spec->help; spec++) {
			if (spec->letter)
				bytes_append(&letters, (char[]){spec->letter, ':'}, spec->argument ? 2 : 1);
			if (spec->name)
				VEC_PUSH(&names, (struct option){spec->name, need_of_argument(spec), NULL,
								 FIRST_LONG_OPTION + (int)specs.count});
			VEC_PUSH(&specs, spec);
		}
	}
	VEC_PUSH(&names, (struct option){"help", no_argument, NULL, 'h'});
	VEC_PUSH(&names, (struct option){0});
	VEC_PUSH(&letters, 0);
	for (int found; (found = getopt_long(argc, argv, (char *)letters.items, names.items, NULL)) != -1;) {
		if (found == 'h')
			print_help(command, &specs);
		if (found == ':')
			command_misuse(command, "%s needs a value", argv[optind - 1]);
		if (found == '?')
			refuse_option(command, &specs, argv[optind - (optind > 1)]);
		apply(command, &specs, found);
	}
	return optind;
}
