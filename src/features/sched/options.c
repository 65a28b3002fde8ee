#include "features/sched/options.h"

#include "features/locks/settings.h"
#include "features/sched/point_ids.h"
#include "features/sched/settings.h"

// For visits to the agent. The probes of the calls that make none take about as much again in a busy server.
static const double SHARE_OF_BUDGET = 0.25;

static void add_options(struct record_options *options, option_vec *specs)
{
	VEC_PUSH(specs, (struct option_spec){
				.name = "sched",
				.help = "Record time off the CPU, and system calls that sleep",
				.parse = option_flag,
				.target = &sched_settings(&options->selection)->enabled,
			});
	VEC_PUSH(specs, (struct option_spec){
				.name = "kernel",
				.argument = "SOURCE",
				.help = "Where switches come from, if not the best that is allowed",
				.target = &options->kernel,
				.choices = KERNEL_NAMES,
			});
}

static void settle(const struct command *command, struct record_options *options)
{
	(void)command;
	bool is_implied = lock_settings(&options->selection)->enabled || options->kernel > KERNEL_NONE;
	struct sched_settings *settings = sched_settings(&options->selection);
	settings->enabled |= is_implied;
	settings->is_budgeted = options->budget_percent > 0;
	// Any write may turn out to have ended a long wait, so none can be left out.
	if (settings->is_budgeted && (!settings->follows_channels || settings->rations_channels))
		settings->thrift = (uint32_t)MIN(100 / (options->budget_percent * SHARE_OF_BUDGET), MAX_THRIFT);
}

static const char *reader(const struct record_options *options)
{
	const struct sched_settings *settings = sched_settings(&options->selection);
	return settings->enabled && !settings->follows_channels ? "sched" : NULL;
}

const struct recording_hooks sched_recording_hooks = {
	.add_options = add_options,
	.settle = settle,
	.reader = reader,
};
