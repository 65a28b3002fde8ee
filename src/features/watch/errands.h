// Runs the user's command for each incident, a few at a time. Only the clerk calls these.
#pragma once

#include "base/vec.h"

// It starts zeroed, but for the first two.
struct errands {
	const char *command; // or NULL
	const char *folder;
	string_vec waiting; // names of incidents
	index_vec running;  // pids
};

void errands_add(struct errands *errands, const char *name);
// Collects those that have ended, and starts others. Returns whether any is left.
bool errands_tend(struct errands *errands);
