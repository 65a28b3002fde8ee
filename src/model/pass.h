// One reading of a trace, with one filter, for any number of visitors.
//
// They all share one walk, with two exceptions. Visitors that can be split walk apart from those that cannot, so as
// to keep all cores. And where short calls were left out, those that take totals walk apart from those that do not,
// since their callers' own time depends on it.
#pragma once

#include "model/calls.h"
#include "model/fanout.h"

// It starts with the first two fields.
struct pass {
	struct trace *trace;
	struct filter *filter;
	visitor_vec visitors;
};

// A visitor learns of the end, and gets the summary, in its `finish`.
void pass_add(struct pass *pass, struct call_visitor *visitor);
// Leaves the pass with no visitors, and nothing to free.
void pass_run(struct pass *pass);
