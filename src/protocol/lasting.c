#include "protocol/lasting.h"

enum {
	// A longer chain of tail calls is a cycle, which folds.
	LONGEST_CHAIN = 64,
	SLOTS_PER_LINE = 4,
};

// Whether a stride holds only entries, exits, tail calls and values that are below `sp`. One subtraction compares both
// of a slot's fields, and a kind that is low enough borrows from the stack pointer.
ALWAYS_INLINE bool are_all_below(const volatile struct slot *slots, uint32_t sp)
{
	const uint64_t mask = (uint64_t)UINT32_MAX << 32 | WORD_KIND(UINT32_MAX),
		       limits = (uint64_t)(sp - 1) << 32 | (WORD_VALUE + 1);
	uint64_t signs = UINT64_MAX;
#pragma GCC unroll 16
	for (size_t i = 0; i < LASTING_STRIDE; i++) {
		uint64_t fields;
		__builtin_memcpy(&fields, (const char *)(slots + i) + SLOT_WORD, sizeof(fields));
		signs &= (fields & mask) - limits;
	}
	return (int32_t)(signs & signs >> 32) < 0;
}

// The same, but a value's `sp` may be anything, as most probes leave it.
static bool are_events_below(const volatile struct slot *slots, uint32_t sp)
{
#pragma GCC unroll 16
	for (size_t i = 0; i < LASTING_STRIDE; i++) {
		uint32_t word = slots[i].word;
		if (word != WORD_VALUE && (WORD_KIND(word) > WORD_TAIL_INDIRECT || (int32_t)(slots[i].sp - sp) >= 0))
			return false;
	}
	return true;
}

ALWAYS_INLINE bool have_no_calls(const volatile struct slot *slots)
{
	int32_t signs = -1;
#pragma GCC unroll 16
	for (size_t i = 0; i < LASTING_STRIDE; i++)
		signs &= WORD_TAIL_INDIRECT - (int32_t)WORD_KIND(slots[i].word);
	return signs < 0;
}

// These two return the start of the strides before `at` in which nothing can matter.
ALWAYS_INLINE size_t skip_below(const volatile struct slot *slots, size_t at, uint32_t sp)
{
	while (at &&
	       (are_all_below(slots + at - LASTING_STRIDE, sp) || are_events_below(slots + at - LASTING_STRIDE, sp)))
		at -= LASTING_STRIDE;
	return at;
}

static size_t skip_unnoted(const uint64_t *noted, size_t at)
{
	for (size_t strides = at / LASTING_STRIDE; strides; strides = (strides - 1) / 64 * 64) {
		uint64_t earlier = noted[(strides - 1) / 64] << -strides % 64;
		if (earlier)
			return (strides - (size_t)__builtin_clzll(earlier)) * LASTING_STRIDE;
	}
	return 0;
}

// Returns 0 if there are too many.
ALWAYS_INLINE size_t find(const volatile struct slot *slots, size_t count, uint16_t *lasting, bool only_calls,
			  const uint64_t *noted)
{
	size_t found = 0;
	uint32_t level = 0, lowest = 0, chain = 0;
	bool has_level = false, wants_values = false;
	for (size_t at = count; at;) {
		if (has_level && !wants_values && at % LASTING_STRIDE == 0)
			at = noted ? skip_unnoted(noted, at) : skip_below(slots, at, lowest);
		while (only_calls && at && at % LASTING_STRIDE == 0 && WORD_KIND(slots[at - 1].word) >= WORD_VALUE &&
		       have_no_calls(slots + at - LASTING_STRIDE))
			at -= LASTING_STRIDE;
		if (!at)
			break;
		at--;
		uint32_t kind = WORD_KIND(slots[at].word);
		uint32_t sp = slots[at].sp;
		if (kind > WORD_TAIL_INDIRECT) {
			bool is_value = kind == WORD_VALUE || kind == WORD_BYTES;
			if (only_calls || (is_value && !wants_values))
				continue;
			// It may have changed stacks.
			has_level &= is_value;
		} else if (has_level && (int32_t)(sp - lowest) < 0) {
			wants_values = false;
			continue;
		} else {
			chain = has_level && sp == level ? chain + 1 : 0;
			level = sp;
			lowest = sp + (kind == WORD_EXIT || kind == WORD_TAIL_BLIND || chain >= LONGEST_CHAIN);
			has_level = true;
		}
		wants_values = !only_calls;
		if (wants_values && found == MOST_NOTED_LASTING)
			return 0;
		lasting[found++] = (uint16_t)at;
	}
	return found;
}

size_t lasting_find(const volatile struct slot *slots, size_t count, uint16_t *lasting)
{
	return find(slots, count, lasting, true, NULL);
}

void lasting_note(struct block_header *block, size_t count)
{
	uint16_t lasting[MOST_NOTED_LASTING];
	for (size_t left = find(block_slots(block), count, lasting, false, NULL); left--;) {
		unsigned stride = lasting[left] / LASTING_STRIDE;
		block->lasting_strides[stride / 64] |= UINT64_C(1) << stride % 64;
	}
}

void lasting_fetch(const struct block_header *block)
{
	for (size_t i = 0; i < ARRAY_SIZE(block->lasting_strides); i++)
		for (uint64_t left = block->lasting_strides[i]; left; left &= left - 1) {
			const struct slot *stride =
				block_slots(block) + (64 * i + (size_t)__builtin_ctzll(left)) * LASTING_STRIDE;
			for (size_t at = 0; at < LASTING_STRIDE; at += SLOTS_PER_LINE)
				__builtin_prefetch(stride + at);
		}
}

size_t lasting_recall(const struct block_header *block, size_t count, uint16_t lasting[MOST_NOTED_LASTING])
{
	uint64_t any = 0;
	for (size_t i = 0; i < ARRAY_SIZE(block->lasting_strides); i++)
		any |= block->lasting_strides[i];
	return any ? find(block_slots(block), count, lasting, false, block->lasting_strides) : 0;
}
