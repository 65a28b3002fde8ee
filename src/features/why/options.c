#include "features/why/options.h"

#include "features/locks/settings.h"
#include "features/samples/settings.h"
#include "features/sched/settings.h"

enum {
	// Enough to place a stall of a few milliseconds in code that has no probes.
	SAMPLE_HZ = 1000
};

void why_record_waits(struct selection *selection)
{
	struct lock_settings *locks = lock_settings(selection);
	locks->enabled = locks->is_implied = true;
	sched_settings(selection)->follows_channels = true;
	sample_settings(selection)->optional_hz = SAMPLE_HZ;
}

static struct error *option_waits(const char *value, void *target)
{
	(void)value;
	why_record_waits(target);
	return NULL;
}

static void add_options(struct record_options *options, option_vec *specs)
{
	VEC_PUSH(specs, (struct option_spec){
				.name = "waits",
				.help = "Record all that 'weft why' can use; implies --locks",
				.parse = option_waits,
				.target = &options->selection,
			});
}

static const char *reader(const struct record_options *options)
{
	return sched_settings(&options->selection)->follows_channels ? "why" : NULL;
}

const struct recording_hooks why_recording_hooks = {.add_options = add_options, .reader = reader};
