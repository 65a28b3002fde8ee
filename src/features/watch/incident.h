// What is said of an incident, in text and in JSON.
#pragma once

#include <stdio.h>

#include "features/watch/folder.h"
#include "features/why/inquiry.h"

struct incident {
	struct listed_incident listed;
	char *summary;     // a sentence or two
	const char *state; // of its main cause, or NULL
	uint32_t pid, tid; // or 0
	// Its explanation. It has only this incident's calls, of which there may be none, and owns nothing.
	struct inquiry inquiry;
};

// These fill in all but the name of its files. `calls` are from the inquiry, the one that says most first.
void incident_of_stall(struct incident *incident, const struct inquiry *inquiry, explanation_vec calls,
		       enum reason reason);
// The inquiry has the calls that stand out.
void incident_of_alert(struct incident *incident, const struct inquiry *inquiry, const struct alert *alert);
// All but `listed`.
void incident_deinit(struct incident *incident);

void incident_write_text(FILE *out, const struct incident *incident);
void incident_write_json(FILE *out, const struct incident *incident);
