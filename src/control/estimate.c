#include "control/estimate.h"

#include <math.h>

// With a larger error than this part of it, the bursts may have missed the function's busy times altogether.
static const double MOST_TRUSTED_ERROR = 0.8;
static const double PROBES_DOUBT_NS = 10, SHORTEST_CALL_NS = 1.5;

void evidence_add_burst(struct rate_evidence *evidence, double calls, double ns, double doubtful_ns)
{
	evidence->bursts++;
	evidence->calls += calls;
	evidence->ns += ns;
	evidence->calls_squared += calls * calls;
	evidence->ns_squared += ns * ns;
	evidence->product += calls * ns;
	evidence->doubtful_ns += doubtful_ns;
}

void evidence_add_sample(struct rate_evidence *evidence, uint64_t slice, uint64_t ns)
{
	if (slice != evidence->slice)
		evidence->in_slice = 0;
	evidence->slice = slice;
	evidence->pairs += 2 * evidence->in_slice++;
	evidence->samples++;
	evidence->sampled_ns += ns;
}

// Student's t for 95%, near enough.
static double spread_factor(uint32_t bursts)
{
	double freedom = bursts - 1;
	return 1.96 + 2.4 / freedom + 3 / (freedom * freedom) + 5.3 / (freedom * freedom * freedom * freedom);
}

double evidence_spread(const struct rate_evidence *evidence)
{
	if (evidence->bursts < 2)
		return INFINITY;
	double rate = evidence->calls / evidence->ns;
	double residue = evidence->calls_squared - 2 * rate * evidence->product + rate * rate * evidence->ns_squared;
	// Calls that come at random vary by so much, however alike the bursts happen to be.
	double variance = MAX(residue * evidence->bursts / (evidence->bursts - 1), evidence->calls);
	return spread_factor(evidence->bursts) * sqrt(variance) / evidence->calls;
}

// The same by how unevenly its samples are spread over time, which also shows busy times that no burst met.
static double error_by_samples(const struct rate_evidence *evidence, uint64_t slices)
{
	double samples = (double)evidence->samples;
	if (evidence->samples < 2)
		return 0;
	double unevenness = (double)slices * (double)evidence->pairs / (samples * (samples - 1)) - 1;
	return 2 * sqrt(MAX(unevenness, 0) / evidence->bursts);
}

// The most calls that its samples allow for. The probes make a short call seem longer than it is.
static double most_by_samples(const struct rate_evidence *evidence, double call_ns)
{
	double samples = (double)evidence->samples;
	double most_ns = (double)evidence->sampled_ns * (1 + 2 / sqrt(MAX(samples, 1)));
	return most_ns / MAX(MIN(call_ns / 2, call_ns - PROBES_DOUBT_NS), SHORTEST_CALL_NS);
}

bool evidence_estimate(const struct rate_evidence *evidence, double unpatched_ns, uint64_t slices, double call_ns,
		       struct estimate *estimate)
{
	double by_samples = (double)evidence->sampled_ns / call_ns;
	if (evidence->calls <= 0) {
		*estimate = (struct estimate){.calls = by_samples, .error = most_by_samples(evidence, call_ns)};
		return evidence->samples > 0;
	}
	double calls = evidence->calls / evidence->ns * unpatched_ns;
	double by_chance = MAX(evidence_spread(evidence), error_by_samples(evidence, slices));
	double part = by_chance + evidence->doubtful_ns / evidence->ns;
	*estimate = (struct estimate){.calls = calls, .error = part * calls};
	if (by_chance > MOST_TRUSTED_ERROR)
		estimate->error = MAX(MIN(part, 2) * calls, most_by_samples(evidence, call_ns) - calls);
	return true;
}
