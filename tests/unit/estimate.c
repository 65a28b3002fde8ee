// Counts of calls, as estimated from bursts.
#include "unit.h"

#include <math.h>

#include "control/estimate.h"

enum {
	SLICES = 2500,
	BURSTS = 40,
	TRIALS = 400,
};

static const double SLICE_NS = 4e6, CALL_NS = 20;

struct world {
	struct random random;
	// The function is busy in one slice of so many, and then makes so many calls at most.
	uint32_t one_in, most_calls;
};

// Returns whether the truth was within the stated error, and adds that error's part of it to the sum.
static bool try_once(struct world *world, double *error_sum)
{
	struct rate_evidence evidence = {0};
	double truth = 0;
	for (uint64_t slice = 0; slice < SLICES; slice++) {
		double calls = random_below(&world->random, world->one_in)
				       ? 0
				       : (double)random_below(&world->random, world->most_calls);
		truth += calls;
		if (slice % (SLICES / BURSTS) == 0)
			evidence_add_burst(&evidence, calls, SLICE_NS, 0);
		for (int millisecond = 0; millisecond < 4; millisecond++)
			if ((double)random_below(&world->random, (uint64_t)SLICE_NS) < calls * CALL_NS)
				evidence_add_sample(&evidence, slice, 1000000);
	}
	struct estimate estimate;
	assert_true(evidence_estimate(&evidence, SLICES * SLICE_NS, SLICES, CALL_NS, &estimate));
	*error_sum += estimate.error / truth;
	return fabs(estimate.calls - truth) <= estimate.error;
}

static void check_world(struct world world, double largest_mean_error)
{
	uint32_t within = 0;
	double error_sum = 0;
	for (int i = 0; i < TRIALS; i++)
		within += try_once(&world, &error_sum);
	assert_in_range(within, TRIALS * 9 / 10, TRIALS);
	assert_true(error_sum / TRIALS < largest_mean_error);
}

TEST(a_steady_function_has_a_small_error)
{
	check_world((struct world){.one_in = 1, .most_calls = 50000}, 0.25);
}

TEST(one_with_phases_has_a_larger_one)
{
	check_world((struct world){.one_in = 4, .most_calls = 100000}, 1.5);
}

TEST(one_that_most_bursts_miss_is_still_within_its_error)
{
	check_world((struct world){.one_in = 60, .most_calls = 200000}, 4);
}

TEST(nothing_is_said_without_evidence)
{
	struct rate_evidence evidence = {0};
	evidence_add_burst(&evidence, 0, SLICE_NS, 0);
	struct estimate estimate;
	assert_false(evidence_estimate(&evidence, SLICES * SLICE_NS, SLICES, CALL_NS, &estimate));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_steady_function_has_a_small_error),
		cmocka_unit_test(one_with_phases_has_a_larger_one),
		cmocka_unit_test(one_that_most_bursts_miss_is_still_within_its_error),
		cmocka_unit_test(nothing_is_said_without_evidence),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
