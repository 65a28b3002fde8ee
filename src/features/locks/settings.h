// What --locks asks for.
#pragma once

#include "features/table.h"
#include "probes/selection.h"

struct lock_settings {
	bool enabled;
	bool is_implied; // by another feature's option
	bool only_waits; // a budget cannot afford to see each lock taken
};

static inline struct lock_settings *lock_settings(const struct selection *selection)
{
	return selection->features[FEATURE_LOCKS];
}
