// Which interpreted function `why` gives to time that has no sample.
#include "unit.h"

#include "features/why/stretch.h"

static struct time_slot slot(uint32_t actor, uint64_t start_us, uint64_t end_us, uint32_t script)
{
	return (struct time_slot){start_us * NS_PER_US, end_us * NS_PER_US, .actor = actor, .latest_script = script};
}

TEST(a_sample_reaches_across_short_gaps_of_its_own_actor)
{
	struct time_slot slots[] = {
		slot(1, 0, 4000, 0),      slot(1, 4100, 9000, 7),   slot(1, 9200, 14000, 0),  slot(1, 14000, 15000, 8),
		slot(1, 15100, 16000, 0), slot(1, 60000, 61000, 0), slot(2, 61000, 62000, 9), slot(3, 62000, 63000, 0),
	};
	const uint32_t expected[] = {7, 7, 7, 8, 8, 0, 9, 0};
	const size_t count = sizeof(slots) / sizeof(slots[0]);
	time_slots_spread_scripts(slots, count);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(slots[i].latest_script, expected[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_sample_reaches_across_short_gaps_of_its_own_actor),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
