// What --locks asks for.
#pragma once

#include "features/table.h"
#include "probes/selection.h"

struct lock_settings {
	bool enabled;
};

static inline struct lock_settings *lock_settings(const struct selection *selection)
{
	return selection->features[FEATURE_LOCKS];
}
