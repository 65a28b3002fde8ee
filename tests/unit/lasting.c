#include "unit.h"

#include "protocol/lasting.h"

enum {
	SLOTS = (BLOCK_SIZE - BLOCK_HEADER_SIZE) / SLOT_SIZE,
};

static struct {
	_Alignas(BLOCK_HEADER_SIZE) struct block_header header;
	struct slot slots[SLOTS];
} block;

// Calls that wander up and down a stack, with tail calls and values, and one in `rarity` events of another kind.
static size_t fill(struct random *random, uint32_t rarity)
{
	static const uint32_t tops[] = {1 << 20, 0, 1U << 31};
	size_t count = 1 + random_below(random, SLOTS);
	uint32_t sp = tops[random_below(random, ARRAY_SIZE(tops))], values = random_below(random, 4),
		 tails = random_below(random, 3);
	block.header = (struct block_header){0};
	for (size_t at = 0; at < count; at++) {
		uint32_t kind = random_below(random, 2) ? WORD_ENTER : WORD_EXIT;
		if (!random_below(random, rarity))
			kind = WORD_SWITCH;
		else if (at + 1 < count && random_below(random, 8) < values)
			kind = random_below(random, 8) ? WORD_VALUE : WORD_BYTES;
		else if (random_below(random, 8) < tails)
			kind = WORD_TAIL + random_below(random, WORD_TAIL_INDIRECT - WORD_TAIL + 1);
		sp -= kind == WORD_ENTER ? 16 : 0;
		block.slots[at] = (struct slot){at, kind, kind == WORD_VALUE ? (uint32_t)random_u64(random) : sp};
		sp += kind == WORD_EXIT ? 16 : 0;
	}
	return count;
}

static bool is_mark(size_t at, size_t count, bool only_calls)
{
	const struct slot *slot = &block.slots[at];
	if (slot->word > WORD_TAIL_INDIRECT)
		return !only_calls && (slot->word == WORD_SWITCH || is_mark(at + 1, count, false));
	for (const struct slot *later = slot + 1; later < block.slots + count; later++) {
		int32_t height = (int32_t)(later->sp - slot->sp);
		if (later->word == WORD_SWITCH && !only_calls)
			break;
		bool ends = later->word == WORD_EXIT || later->word == WORD_TAIL_BLIND;
		if (later->word <= WORD_TAIL_INDIRECT && (height > 0 || (height == 0 && ends)))
			return false;
	}
	return true;
}

static size_t find_slowly(size_t count, bool only_calls, uint16_t *marks)
{
	size_t found = 0;
	for (size_t at = count; at--;)
		if (is_mark(at, count, only_calls))
			marks[found++] = (uint16_t)at;
	return found;
}

TEST(marks_are_the_events_that_no_later_one_ends)
{
	struct random random = {1};
	for (int round = 0; round < 300; round++) {
		uint16_t found[SLOTS], expected[SLOTS];
		size_t count = fill(&random, 200), marks = find_slowly(count, true, expected);
		assert_int_equal(lasting_find(block.slots, count, found), marks);
		assert_memory_equal(found, expected, marks * sizeof(*found));
	}
}

TEST(noted_marks_are_recalled_unless_too_many)
{
	struct random random = {2};
	unsigned recalled = 0;
	for (int round = 0; round < 300; round++) {
		uint16_t found[MOST_NOTED_LASTING], expected[SLOTS];
		size_t count = fill(&random, round % 3 ? 1000 : 10), marks = find_slowly(count, false, expected);
		assert_int_equal(lasting_recall(&block.header, count, found), 0);
		lasting_note(&block.header, count);
		marks = marks > MOST_NOTED_LASTING ? 0 : marks;
		assert_int_equal(lasting_recall(&block.header, count, found), marks);
		assert_memory_equal(found, expected, marks * sizeof(*found));
		recalled += marks > 0;
	}
	assert_in_range(recalled, 150, 280);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(marks_are_the_events_that_no_later_one_ends),
		cmocka_unit_test(noted_marks_are_recalled_unless_too_many),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
