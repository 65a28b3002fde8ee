// What --args, --when and --usdt ask for.
#pragma once

#include "features/table.h"
#include "features/values/request.h"
#include "probes/selection.h"

// A static probe's number is its place among these.
struct chosen_probe {
	char *name;
	shape_vec shapes;
};

typedef VEC(struct chosen_probe) chosen_probe_vec;

struct value_settings {
	request_vec arguments, static_probes; // --args and --usdt
	VEC(struct condition *) conditions;
	chosen_probe_vec chosen_probes; // grows as modules are planned
};

static inline struct value_settings *value_settings(const struct selection *selection)
{
	return selection->features[FEATURE_VALUES];
}
