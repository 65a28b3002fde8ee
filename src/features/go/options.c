#include "features/go/options.h"

#include "features/go/settings.h"

static void add_choices(struct record_options *options, option_vec *specs)
{
	struct goroutine_choice *choice = &go_settings(&options->selection)->choice;
	VEC_PUSH(specs, (struct option_spec){
				.name = "goroutine",
				.argument = "GLOB|ID",
				.help = "Only the goroutines with this start function or id",
				.parse = option_pattern,
				.target = &choice->goroutines,
			});
	VEC_PUSH(specs, (struct option_spec){
				.name = "label",
				.argument = "KEY=VALUE",
				.help = "Only goroutines while they have this pprof label",
				.parse = option_label,
				.target = &choice->labels,
			});
}

static void add_options(struct record_options *options, option_vec *specs)
{
	VEC_PUSH(specs, (struct option_spec){
				.name = "cgo",
				.help = "Time the stages of cgo calls; implies --precise",
				.parse = option_flag,
				.target = &go_settings(&options->selection)->cgo,
			});
}

static void settle(const struct command *command, struct record_options *options)
{
	struct go_settings *settings = go_settings(&options->selection);
	bool counts = options->selection.purpose == PLAN_TO_COUNT;
	if (counts && settings->cgo)
		command_misuse(command, "--count records no times, so it does not go with --cgo");
	if (counts && goroutine_choice_is_made(&settings->choice))
		command_misuse(
			command,
			"--count does not know where a call is made, so it does not go with --goroutine or --label");
	if (settings->cgo && (options->budget_percent > 0 || options->min_duration_ns))
		command_misuse(command,
			       "--cgo needs every stage of a call, so it does not go with --budget or --min-duration");
	settings->choice.rooted = options->selection.roots.count > 0;
	options->precise |= settings->cgo;
}

static const char *reader(const struct record_options *options)
{
	return go_settings(&options->selection)->cgo ? "cgo" : NULL;
}

const struct recording_hooks go_recording_hooks = {
	.add_choices = add_choices,
	.add_options = add_options,
	.settle = settle,
	.reader = reader,
};
