#include "features/values/options.h"

#include <unistd.h>

#include "base/demangle.h"
#include "base/units.h"
#include "features/values/settings.h"
#include "features/values/static_probes.h"
#include "present/escape.h"

static struct error *option_arguments(const char *value, void *target)
{
	return requests_add(&value_settings(target)->arguments, value);
}

static struct error *option_static_probe(const char *value, void *target)
{
	request_vec *requests = &value_settings(target)->static_probes;
	TRY(requests_add(requests, value));
	return VEC_LAST(requests).results.count ? error_create("a static probe has no result") : NULL;
}

static _Noreturn void point_at(const char *expression, size_t offset, const struct error *error)
{
	AUTO_FREE char *start = must_strndup(expression, offset);
	AUTO_FREE char *before = escape_text(start, "");
	AUTO_FREE char *whole = escape_text(expression, "");
	say("--when, at column %zu: %s", text_width(start) + 1, error->message);
	fprintf(stderr, "  %s\n  %*s^\n", whole, (int)text_width(before), "");
	_exit(EXIT_USAGE);
}

// Returns how many had none yet.
static size_t give_condition(request_vec *requests, const struct condition *condition)
{
	size_t given = 0;
	VEC_EACH(request, requests) {
		given += !request->condition;
		request->condition = request->condition ? request->condition : condition;
	}
	return given;
}

// With --args, a condition is theirs.
static request_vec *subjects_of(struct selection *selection)
{
	return value_settings(selection)->arguments.count ? &value_settings(selection)->arguments
							  : &value_settings(selection)->static_probes;
}

static struct error *option_when(const char *value, void *target)
{
	struct selection *selection = target;
	size_t offset;
	VEC_PUSH(&value_settings(selection)->conditions, NEW(struct condition));
	struct error *error = condition_parse(VEC_LAST(&value_settings(selection)->conditions), value, &offset);
	if (error)
		point_at(value, offset, error);
	if (value_settings(selection)->conditions.count > 1 && !give_condition(subjects_of(selection), NULL))
		return error_create("each needs an --args of its own before it; join conditions with &&");
	give_condition(subjects_of(selection), VEC_LAST(&value_settings(selection)->conditions));
	return NULL;
}

static void bind_conditions(const struct command *command, struct selection *selection)
{
	request_vec *requests = subjects_of(selection);
	if (value_settings(selection)->conditions.count && !requests->count)
		command_misuse(command, "--when needs --args, as in --args 'malloc(size)' --when 'arg0 > 4096'");
	// One that came first is for those that follow.
	if (value_settings(selection)->conditions.count == 1 && !requests->items->condition)
		give_condition(requests, *value_settings(selection)->conditions.items);
	if (value_settings(selection)->conditions.count &&
	    requests->items->condition != *value_settings(selection)->conditions.items)
		command_misuse(command, "with several, each --when comes after the --args that it is for");
	VEC_EACH(request, requests) {
		size_t offset;
		struct error *error = request_check(request, &offset);
		if (error)
			point_at(request->condition->text, offset, error);
	}
}

static void add_options(struct record_options *options, option_vec *specs)
{
	struct selection *selection = &options->selection;
	VEC_PUSH(specs, (struct option_spec){
				.name = "args",
				.argument = "GLOB[(TYPES)]",
				.help = "Record arguments and results, as in 'open(str,hex)->int'",
				.parse = option_arguments,
				.target = selection,
			});
	VEC_PUSH(specs, (struct option_spec){
				.name = "when",
				.argument = "EXPR",
				.help = "Keep only the calls of the --args before it for which this holds",
				.parse = option_when,
				.target = selection,
			});
	VEC_PUSH(specs, (struct option_spec){
				.name = "usdt",
				.argument = "PROVIDER:NAME",
				.help = "Record these static probes; types may follow, as for --args",
				.parse = option_static_probe,
				.target = selection,
			});
}

static void settle(const struct command *command, struct record_options *options)
{
	struct selection *selection = &options->selection;
	bind_conditions(command, selection);
	if (value_settings(selection)->arguments.count && selection->purpose == PLAN_TO_COUNT)
		command_misuse(command, "--args needs every call that it names, so it does not go with --count");
}

static const char *reader(const struct record_options *options)
{
	const struct value_settings *settings = value_settings(&options->selection);
	return settings->arguments.count || settings->static_probes.count ? "replay" : NULL;
}

static void summarise(const struct record_options *options, const struct record_result *result)
{
	if (value_settings(&options->selection)->static_probes.count && !options->flight_size)
		say("%s of static probes", label_things(result->captured.tallies.points[FEATURE_VALUES], "hit").text);
}

static void list_probes(const struct binary *binary, enum output_format format, struct json *json)
{
	static const struct column_spec columns[] = {{"address", "Address", CELL_ADDRESS},
						     {"name", "Static probe", CELL_TEXT},
						     {"function", "In", CELL_TEXT},
						     {"semaphore", "Semaphore", CELL_BOOL},
						     {"arguments", "Arguments", CELL_TEXT}};
	AUTO(static_probes_deinit) static_probe_vec probes = {0};
	struct table table;
	static_probes_read(binary, &probes);
	table_begin(&table, format, json, "probes", columns, ARRAY_SIZE(columns));
	VEC_EACH(probe, &probes) {
		uint32_t index = binary_function_at(binary, probe->address);
		AUTO_FREE char *symbol =
			index == NO_INDEX ? NULL : binary_function_symbol(binary, &binary->functions.items[index]);
		AUTO_FREE char *function = symbol ? demangle_name(symbol) : NULL;
		table_number(&table, probe->address);
		table_text(&table, probe->name);
		table_text(&table, function);
		table_number(&table, probe->semaphore != 0);
		table_text(&table, probe->operands);
	}
	if (format == OUTPUT_TEXT && probes.count)
		putchar('\n');
	table_end(&table);
}

const struct recording_hooks values_recording_hooks = {
	.add_options = add_options,
	.settle = settle,
	.reader = reader,
	.summarise = summarise,
	.list = list_probes,
};
