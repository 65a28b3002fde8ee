// cmocka, with the headers that it leaves to its users, and repeatable random numbers.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/memory.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)

struct random {
	uint64_t state; // starts as the seed
};

// The high halves of two steps of a linear congruential generator.
static inline uint64_t random_u64(struct random *random)
{
	uint64_t value = 0;
	for (int half = 0; half < 2; half++) {
		random->state = random->state * UINT64_C(6364136223846793005) + 1;
		value = value << 32 | random->state >> 32;
	}
	return value;
}

static inline uint32_t random_below(struct random *random, uint64_t limit)
{
	return (uint32_t)(random_u64(random) % limit);
}

// Of at most `bits` bits, with every length as likely as any other.
static inline uint64_t random_magnitude(struct random *random, unsigned bits)
{
	unsigned shift = 64 - bits + random_below(random, bits);
	return random_u64(random) >> shift;
}

// Takes over `actual`.
#define assert_text(actual, expected)                                                                                  \
	do {                                                                                                           \
		AUTO_FREE char *actual_text = (actual);                                                                \
		assert_string_equal(actual_text, expected);                                                            \
	} while (0)
