// Estimates how often a function was called while it was unpatched, from bursts in which it was counted.
#pragma once

#include "base/util.h"

// A zeroed one is empty. Times are the program's own CPU time.
struct rate_evidence {
	// Sums over the bursts
	uint32_t bursts;
	double calls, ns, calls_squared, ns_squared, product;
	double doubtful_ns; // the part of `ns` that may be the counting's own cost

	// Samples in the function, and the pairs of those that fell in one short slice of time
	uint64_t samples, sampled_ns, pairs;
	uint64_t slice, in_slice;
};

void evidence_add_burst(struct rate_evidence *evidence, double calls, double ns, double doubtful_ns);
// `slice` is a number that never goes back.
void evidence_add_sample(struct rate_evidence *evidence, uint64_t slice, uint64_t ns);
// The error of its rate by how much the bursts differ from each other, as a part of that rate. It has had calls.
double evidence_spread(const struct rate_evidence *evidence);

struct estimate {
	double calls, error; // the truth is within the error about 19 times in 20
};

// For `unpatched_ns`, of a recording of so many slices. `call_ns` is how long a call is thought to take, by itself.
// Returns false if nothing can be said.
bool evidence_estimate(const struct rate_evidence *evidence, double unpatched_ns, uint64_t slices, double call_ns,
		       struct estimate *estimate);
