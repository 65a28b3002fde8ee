// A count of things that ran without probes to keep the budget, and the first few of their names. A zeroed one is
// empty.
#pragma once

#include "base/vec.h"

struct omissions {
	uint64_t count;
	string_vec names;
	bool has_more_names;
};

void omissions_add(struct omissions *omissions, const char *name, uint64_t count);
// As in "make, sh and others". The caller frees it.
char *omissions_names(const struct omissions *omissions);
void omissions_deinit(struct omissions *omissions);
