// Answers one question about a trace: chooses calls, follows their paths, and compares them with usual calls.
#pragma once

#include "features/why/explanation.h"
#include "features/why/question.h"

// Its times are means for one call.
struct tail {
	uint64_t count; // which may be more than were explained
	uint64_t duration_ns, usual_ns;
	cause_vec causes;
};

struct inquiry {
	struct trace *trace;
	struct history history;
	struct paths paths;
	explanation_vec calls; // the worst first
	struct tail tail;
	struct walk_summary summary;
};

#define MOST_CALLS_EXPLAINED 4096

// The filter chooses among calls, and a path goes wherever it leads. Call inquiry_deinit() whatever happens.
struct error *inquiry_init(struct inquiry *inquiry, struct trace *trace, struct filter *filter,
			   const struct question *question);
void inquiry_deinit(struct inquiry *inquiry);
