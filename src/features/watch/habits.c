#include "features/watch/habits.h"

#include "base/units.h"

enum {
	FEWEST_OCCASIONS = 10,
	// A stall is so many times the 99th percentile, rounded up to a bucket; or the second, while there are few
	// calls.
	FACTOR = 3,
	FACTOR_OF_FEW = 6,
	FEW_CALLS = 100,
	MOST_CALLS = 1U << 20, // then all counts are halved, so that habits can change
	STALLS_BEFORE_HABIT = 32,
};

static const uint64_t LEARNING_NS = 500 * NS_PER_MS, FORGIVENESS_NS = 60 * NS_PER_S;

static uint64_t bucket_end_ns(uint64_t least_ns, unsigned bucket)
{
	return MAX(least_ns / FIRST_BUCKET_PART, 1) << bucket;
}

static void find_limit(struct habit *habit, uint64_t least_ns)
{
	unsigned bucket = HABIT_BUCKETS - 1;
	for (uint32_t above = habit->buckets[bucket]; bucket && above <= habit->calls / 100;)
		above += habit->buckets[--bucket];
	uint64_t factor = habit->calls < FEW_CALLS ? FACTOR_OF_FEW : FACTOR;
	habit->limit_ns = MAX(least_ns, factor * bucket_end_ns(least_ns, bucket));
}

// Returns whether the limit may have changed.
static bool add(struct habit *habit, uint64_t least_ns, uint64_t length_ns)
{
	unsigned bucket = 0;
	while (bucket + 1 < HABIT_BUCKETS && length_ns > bucket_end_ns(least_ns, bucket))
		bucket++;
	habit->buckets[bucket]++;
	if (++habit->calls < MOST_CALLS)
		return bucket || habit->limit_ns != least_ns;
	habit->calls = 0;
	for (size_t i = 0; i < HABIT_BUCKETS; i++)
		habit->calls += habit->buckets[i] /= 2;
	return true;
}

void habit_learn(struct habit *habit, uint64_t least_ns, uint64_t length_ns, uint64_t time_ns, uint64_t long_turn_ns)
{
	habit->first_ns = habit->first_ns ? habit->first_ns : time_ns;
	if (habit->occasions < FEWEST_OCCASIONS && (!long_turn_ns || long_turn_ns != habit->last_turn_ns))
		habit->occasions++;
	habit->last_turn_ns = long_turn_ns;
	bool is_changed = add(habit, least_ns, length_ns);
	if (is_changed && habit->occasions == FEWEST_OCCASIONS && time_ns >= habit->first_ns + LEARNING_NS)
		find_limit(habit, least_ns);
}

void habit_learn_stall(struct habit *habit, uint64_t least_ns, uint64_t length_ns, uint64_t time_ns)
{
	uint64_t forgiven = (time_ns - MIN(habit->forgiven_ns, time_ns)) / FORGIVENESS_NS;
	habit->stalls -= (uint32_t)MIN(forgiven, habit->stalls);
	habit->forgiven_ns += forgiven * FORGIVENESS_NS;
	if (habit->stalls < STALLS_BEFORE_HABIT) {
		habit->stalls++;
		return;
	}
	add(habit, least_ns, length_ns);
	find_limit(habit, least_ns);
}
