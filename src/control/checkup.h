// Tries what recording needs from the machine, on a child of our own.
#pragma once

#include "base/vec.h"

struct finding {
	const char *name;
	bool ok, required;
	char *detail;
	const char *advice; // how to get it
};

typedef VEC(struct finding) finding_vec;

void checkup_run(finding_vec *findings);
void checkup_deinit(finding_vec *findings);
