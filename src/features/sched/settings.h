// What --sched asks for.
#pragma once

#include "features/table.h"
#include "probes/selection.h"

struct sched_settings {
	bool enabled;
};

static inline struct sched_settings *sched_settings(const struct selection *selection)
{
	return selection->features[FEATURE_SCHED];
}
