#include "unit.h"

#include "analysis/histogram.h"
#include "base/map.h"
#include "base/vec.h"

TEST(map_agrees_with_an_array)
{
	uint64_t keys[300] = {0, UINT64_MAX};
	uint32_t values[ARRAY_SIZE(keys)];
	struct random random = {1};
	for (size_t i = 2; i < ARRAY_SIZE(keys); i++)
		keys[i] = i % 2 ? random_u64(&random) : i << 32;
	memset(values, 0xff, sizeof(values));
	AUTO(map_deinit) struct map map = {0};
	for (uint32_t step = 0; step < 5000; step++) {
		uint32_t at = random_below(&random, ARRAY_SIZE(keys));
		values[at] = random_below(&random, 3) ? step : NO_INDEX;
		if (values[at] == NO_INDEX)
			map_remove(&map, keys[at]);
		else
			map_put(&map, keys[at], step);
		size_t count = 0;
		for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
			assert_int_equal(map_get(&map, keys[i]), values[i]);
			count += values[i] != NO_INDEX;
		}
		assert_int_equal(map.count, count);
	}
	map_clear(&map);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		assert_int_equal(map_get(&map, keys[i]), NO_INDEX);
}

TEST(histogram_buckets_cover_every_value_once)
{
	uint32_t last = histogram_bucket(UINT64_MAX);
	for (uint32_t bucket = 0; bucket < last; bucket++) {
		uint64_t start = histogram_bucket_start(bucket), end = histogram_bucket_start(bucket + 1);
		assert_int_equal(histogram_bucket(start), bucket);
		assert_int_equal(histogram_bucket(end - 1), bucket);
		assert_in_range(end - start, 1, MAX(start / HISTOGRAM_STEPS, 1));
	}
}

static int compare_values(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

TEST(histogram_ranks_are_within_a_sixty_fourth)
{
	struct random random = {2};
	AUTO(histogram_deinit) struct histogram histogram = {0};
	AUTO_VEC address_vec values = {0};
	VEC_PUSH(&values, UINT64_MAX);
	while (values.count < 3000)
		VEC_PUSH(&values, random_magnitude(&random, 64));
	VEC_EACH(value, &values)
		histogram_add(&histogram, *value, 1);
	VEC_SORT(&values, compare_values);
	for (size_t i = 0; i < values.count; i++) {
		uint64_t exact = values.items[i], found = histogram_value_at(&histogram, i + 1);
		assert_true(MAX(exact, found) - MIN(exact, found) <= exact / 64);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(map_agrees_with_an_array),
		cmocka_unit_test(histogram_buckets_cover_every_value_once),
		cmocka_unit_test(histogram_ranks_are_within_a_sixty_fourth),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
