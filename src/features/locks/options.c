#include "features/locks/options.h"

#include "features/locks/settings.h"

static void add_options(struct record_options *options, option_vec *specs)
{
	VEC_PUSH(specs, (struct option_spec){
				.name = "locks",
				.help = "Record locks and futexes; implies --sched",
				.parse = option_flag,
				.target = &lock_settings(&options->selection)->enabled,
			});
}

static void settle(const struct command *command, struct record_options *options)
{
	(void)command;
	lock_settings(&options->selection)->only_waits = options->budget_percent > 0;
}

static const char *reader(const struct record_options *options)
{
	const struct lock_settings *settings = lock_settings(&options->selection);
	return settings->enabled && !settings->is_implied ? "locks" : NULL;
}

const struct recording_hooks locks_recording_hooks = {
	.add_options = add_options,
	.settle = settle,
	.reader = reader,
};

static void add_needs(const struct selection *selection, struct recording_needs *needs)
{
	if (lock_settings(selection)->enabled)
		needs->recorded |= RECORDED_LOCKS;
}

const struct control_hooks locks_control_hooks = {.add_needs = add_needs};
