// Events become calls. This one reconstruction of stacks, called a walk, serves every reader. pass.h has it feed
// several visitors at once.
#pragma once

#include "model/filter.h"
#include "model/visitor.h"

// Damage ends the walk early, and is noted in the trace.
struct walk_summary calls_walk(struct trace *trace, struct filter *filter, struct call_visitor *visitor);
// Its last step, for a walk that has had its last chunk.
struct walk_summary calls_finish_walk(struct walk *walk);
// Whether probes say so little of where the time went that readers should lead with the samples.
bool calls_yield_to_samples(const struct trace *trace, const struct walk_summary *summary);
// What the trace's end says, which is all but the counts.
struct walk_summary calls_summary_of_end(const struct trace *trace);
// How far a time may be from the untraced program's, when it spans this many events. A raw one makes no such claim.
uint64_t calls_error_ns(const struct trace *trace, const struct filter *filter, uint64_t events);
