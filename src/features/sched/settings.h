// What --sched asks for.
#pragma once

#include "features/table.h"
#include "probes/selection.h"

struct sched_settings {
	bool enabled;
	bool follows_channels;
	bool rations_channels; // under a budget, it notes those only of the calls that it unwinds
	bool is_budgeted;
	uint32_t thrift; // under a budget, the agent may take one part in so many of the time; else 0
};

static inline struct sched_settings *sched_settings(const struct selection *selection)
{
	return selection->features[FEATURE_SCHED];
}
