#include "unit.h"

#include "base/arena.h"
#include "base/bytes.h"
#include "base/cursor.h"
#include "base/histogram.h"
#include "base/map.h"
#include "base/sort.h"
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

TEST(sorting_by_key_agrees_with_qsort)
{
	struct random random = {3};
	for (size_t count = 0; count < 400000; count = count * 11 + 1) {
		for (unsigned bits = 4; bits <= 64; bits *= 4) {
			AUTO_VEC address_vec ours = {0};
			AUTO_VEC address_vec theirs = {0};
			while (ours.count < count) {
				VEC_PUSH(&ours, random_magnitude(&random, bits));
				VEC_PUSH(&theirs, VEC_LAST(&ours));
			}
			VEC_SORT_BY_KEY(&ours, compare_values);
			VEC_SORT(&theirs, compare_values);
			for (size_t i = 0; i < count; i++)
				assert_int_equal(ours.items[i], theirs.items[i]);
		}
	}
}

TEST(arena_gives_back_what_was_put)
{
	static uint8_t bytes[100000];
	uint32_t numbers[2000], sizes[ARRAY_SIZE(numbers)];
	struct random random = {4};
	AUTO(arena_deinit) struct arena arena = {0};
	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (uint8_t)random_u64(&random);
	arena_prepare(&arena, ARRAY_SIZE(numbers));
	for (uint64_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		sizes[i] = random_below(&random, i % 100 ? 40 : sizeof(bytes));
		numbers[i] = arena_put(&arena, &(uint64_t){i % 3}, 8, bytes, sizes[i], i % 2);
	}
	for (uint64_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		const uint64_t *stored = arena_get(&arena, numbers[i]);
		assert_int_equal(*stored, i % 3);
		assert_memory_equal(stored + 1, bytes, sizes[i]);
	}
}

static void signed_numbers_take_the_fewest_bytes(void **state)
{
	(void)state;
	for (unsigned i = 0; i < 4 * 63; i++) {
		int64_t magnitude = (INT64_C(1) << i / 4) - i % 2, number = i % 4 < 2 ? magnitude : ~magnitude;
		AUTO_VEC byte_vec bytes = {0};
		bytes_sleb(&bytes, number);
		struct cursor cursor = cursor_over(bytes.items, bytes.count);
		assert_int_equal(cursor_sleb(&cursor), number);
		assert_int_equal(bytes.count, (i / 4 + !(i % 2)) / 7 + 1);
		assert_false(cursor_left(&cursor) || cursor.failed);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(map_agrees_with_an_array),
		cmocka_unit_test(histogram_buckets_cover_every_value_once),
		cmocka_unit_test(histogram_ranks_are_within_a_sixty_fourth),
		cmocka_unit_test(sorting_by_key_agrees_with_qsort),
		cmocka_unit_test(arena_gives_back_what_was_put),
		cmocka_unit_test(signed_numbers_take_the_fewest_bytes),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
