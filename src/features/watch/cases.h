// Tells which of the calls that were held up belong together, so that one stall makes one incident.
#pragma once

#include "features/watch/alerts.h"
#include "features/why/inquiry.h"

// A stall, and the calls that it has held up.
struct stall_case {
	explanation_vec calls; // the one that says most, and then its echoes. They belong to the inquiry
	enum reason reason;
	uint64_t from_ns, to_ns; // the second is UINT64_MAX while it goes on
	// Tasks, by numbers that hold from one snapshot to the next.
	uint64_t victim, culprit;
	address_vec involved; // those two, and all that lie between them and the echoes
	char *name;           // of its incident, once it has one
};

typedef VEC(struct stall_case) case_vec;

void cases_deinit(case_vec *cases);
// `alerts` are in the order of the question's stalls.
case_vec cases_find(const struct inquiry *inquiry, const alert_vec *alerts);

enum novelty {
	CASE_NEW,
	CASE_ECHO,   // of one that has an incident
	CASE_SEQUEL, // it tells more of that, and takes over its name
};

// Compares it with those of earlier snapshots.
enum novelty cases_compare(case_vec *known, struct stall_case *found);
// Takes over what it needs.
void cases_remember(case_vec *known, struct stall_case *found);
