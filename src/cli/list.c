// The list command.
#include <fcntl.h>

#include "base/demangle.h"
#include "base/units.h"
#include "cli/fetching.h"
#include "cli/reading.h"
#include "cli/recording_hooks.h"
#include "code/file.h"
#include "code/functions.h"
#include "code/source.h"
#include "probes/create.h"
#include "probes/image.h"
#include "probes/names.h"
#include "probes/selection.h"
#include "probes/solve.h"
#include "probes/store.h"
#include "target/launch.h"
#include "target/program_name.h"

static const struct column_spec COLUMNS[] = {
	{"name", NULL, CELL_TEXT},     {"address", "Address", CELL_ADDRESS},
	{"size", "Bytes", CELL_COUNT}, {"traceable", "Traceable", CELL_BOOL},
	{NULL, "Function", CELL_TEXT}, {"reason", "Because it", CELL_TEXT},
	{"symbol", NULL, CELL_TEXT},   {"file", NULL, CELL_TEXT},
	{"line", NULL, CELL_ID},       {NULL, "Source", CELL_TEXT},
};

// A program goes by the name that was typed, and a library by that of its file.
static void name_as_in_a_recording(struct binary *binary, const char *typed)
{
	bool is_pie = binary_dynamic_value(binary, DT_FLAGS_1, 0) & DF_1_PIE;
	bool is_program = is_pie || binary->fixed_address || (binary->interpreter && !binary->soname);
	if (is_program && !program_name_is_magic(typed))
		binary_rename(binary, typed);
}

static struct error *open_binary(const char *name, struct binary **binary)
{
	// A bare name that is no file here is looked up as a command.
	AUTO_FREE char *found = NULL;
	if (!strchr(name, '/') && access(name, F_OK))
		error_discard(launch_find(name, &found));
	AUTO_FREE char *path = realpath(found ? found : name, NULL);
	int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
	if (fd < 0)
		return error_advise(error_from_errno("cannot open %s", name), "give the path of a program or library");
	TRY(binary_open(fd, path, "", binary));
	name_as_in_a_recording(*binary, found ? found : name);
	fetching_prepare_file((*binary)->path);
	binary_load_functions(*binary, true);
	return NULL;
}

static void add_row(struct table *table, const struct plan *plan, uint32_t index, struct sources *sources)
{
	const struct function *function = &plan->binary->functions.items[index];
	AUTO(strings_deinit) string_vec symbols = {0};
	plan_function_names(plan, index, &symbols);
	AUTO_FREE char *name = demangle_name(symbols.items[0]);
	AUTO_FREE char *short_name = demangle_shorten(name);
	uint32_t line = 0;
	const char *file = sources_find(sources, function->address, &line);
	AUTO_FREE char *source = file ? must_format("%s:%u", basename(file), line) : NULL;
	bool traceable = plan_traces(plan, index);
	table_text(table, name);
	table_number(table, function->address);
	table_number(table, function->size ? function->size : CELL_NULL);
	table_number(table, traceable);
	table_text(table, short_name);
	table_text(table, traceable ? NULL : plan_problem(plan, index));
	table_text(table, symbols.items[0]);
	table_text(table, file);
	table_number(table, file ? line : CELL_NULL);
	table_text(table, source);
}

static void print_functions(const struct plan *plan, enum output_format format, bool only_skipped, uint64_t limit)
{
	struct json json = {stdout};
	struct table table;
	struct sources *sources = sources_create(plan->binary);
	uint64_t selected = 0, traceable = 0, shown = 0;
	if (format == OUTPUT_JSON)
		json_open(&json, NULL, '{');
	table_begin(&table, format, &json, "functions", COLUMNS, ARRAY_SIZE(COLUMNS));
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		if (!plan->functions[i].selected || plan->functions[i].fragment)
			continue;
		selected++;
		traceable += plan_traces(plan, i);
		if ((!only_skipped || !plan_traces(plan, i)) && shown++ < limit)
			add_row(&table, plan, i, sources);
	}
	table_end(&table);
	const char *problem = shown && !plan->binary->language ? sources_units(sources)->file.problem : NULL;
	if (problem)
		say("%s", problem);
	sources_destroy(sources);
	FEATURES_WITH(i, recording, list)
		if (format != OUTPUT_CSV)
			FEATURES[i]->recording->list(plan->binary, format, &json);
	uint64_t added = image_size(plan, 0);
	if (format == OUTPUT_JSON) {
		json_number(&json, "added_bytes", added);
		json_string(&json, "hazard", plan->hazard);
		json_close(&json, '}');
	} else if (format == OUTPUT_TEXT) {
		printf("%s%s of %s functions can be traced, with %s of probes.\n", shown ? "\n" : "",
		       label_count(traceable).text, label_count(selected).text, label_size(added).text);
	}
}

static int run(const struct command *command, int argc, char **argv)
{
	AUTO(selection_deinit) struct selection selection;
	selection_init(&selection);
	selection.whole = true;
	bool json = false, csv = false, only_skipped = false;
	uint64_t limit = UINT64_MAX;
	const struct option_spec options[] = {
		{'F', NULL, "GLOB", "Only these functions", option_pattern, &selection.only},
		{'N', NULL, "GLOB", "Never these functions", option_pattern, &selection.never},
		{0, "skipped", NULL, "Only those that cannot be traced", option_flag, &only_skipped},
		{0, "limit", "N", "At most this many rows", option_count, &limit},
		{0, "csv", NULL, "Print CSV", option_flag, &csv},
		{0, "json", NULL, "Print JSON", option_flag, &json},
		{0},
	};
	int first = command_parse(command, argc, argv, (const struct option_spec *[]){options, NULL}, false);
	if (argc - first != 1)
		command_misuse(command, "list takes one program or library");
	enum output_format format = choose_format(command, json, csv);
	struct binary *binary = NULL;
	struct error *error = open_binary(argv[first], &binary);
	if (error)
		return conclude(error, EXIT_FAILURE);
	struct plan *plan = plan_create(binary, &selection);
	selection_apply(&selection, &plan, 1);
	plan_solve(&(struct plan_member){plan}, 1);
	print_functions(plan, format, only_skipped, limit);
	say_misses(&selection.only, "-F", "function");
	say_misses(&selection.never, "-N", "function");
	VEC_EACH(notice, &plan->notices)
		say("%s", *notice);
	if (plan->hazard)
		say("a process that loads this file cannot be traced: %s", plan->hazard);
	plan_destroy(plan);
	binary_destroy(binary);
	return conclude(NULL, EXIT_FAILURE);
}

const struct command list_command = {"list", "List a binary's functions, and why any cannot be traced",
				     "weft list [OPTION...] BINARY", "weft list -F 'lua_*' /usr/bin/lua5.4", run};
