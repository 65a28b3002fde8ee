#include "features/samples/options.h"

#include "base/units.h"
#include "features/samples/settings.h"

static struct error *option_rate(const char *value, void *target)
{
	uint64_t hz;
	if (error_discard(parse_count(value, &hz)) || hz > MAX_SAMPLE_HZ)
		return error_create("'%s' is not a rate: give the samples a second, from 1 to %d, or 0 for none", value,
				    MAX_SAMPLE_HZ);
	struct sample_settings *settings = target;
	settings->is_given = true;
	settings->hz = (uint32_t)hz;
	return NULL;
}

static void add_choices(struct record_options *options, option_vec *specs)
{
	VEC_PUSH(specs, (struct option_spec){
				.name = "sample",
				.argument = "HZ",
				.help = "Also sample stacks, this often in CPU time; --budget implies it",
				.parse = option_rate,
				.target = sample_settings(&options->selection),
			});
}

static void settle(const struct command *command, struct record_options *options)
{
	(void)command;
	struct sample_settings *settings = sample_settings(&options->selection);
	if (settings->is_given || options->budget_percent > 0)
		settings->optional_hz = 0;
	if (settings->optional_hz)
		settings->hz = settings->optional_hz;
	settings->enabled = settings->hz || (!settings->is_given && options->budget_percent > 0);
}

const struct recording_hooks samples_recording_hooks = {.add_choices = add_choices, .settle = settle};
