// What --sample asks for.
#pragma once

#include "features/table.h"
#include "probes/selection.h"

#define MAX_SAMPLE_HZ 10000

struct sample_settings {
	bool is_given;
	uint32_t optional_hz; // another option would like so many, if perf events can take them
	uint32_t hz;          // 0 if the budget is to choose
	bool enabled;         // once the options have been settled
	bool needs_guards;    // once the source has been chosen
};

static inline struct sample_settings *sample_settings(const struct selection *selection)
{
	return selection->features[FEATURE_SAMPLES];
}
