// What a probe that captures the user's values asks of the agent: reads that may fail, and the tests of --when that
// need those. It lies among the probe's own instructions.
#pragma once

#include "arch/machine.h"
#include "base/util.h"

#define MAX_TESTS 32
#define MAX_TEST_TEXT 1024
// A string is cut after so many bytes, and sooner once all of one event's come to the second number.
#define MAX_STRING_SIZE 1024
#define MAX_STRINGS_SIZE 4096

enum string_form {
	STRING_NONE,
	STRING_TERMINATED,
	STRING_COUNTED, // the next word is its length
};

// What becomes of one captured word.
struct fetch {
	uint8_t size;         // if not 0, it is replaced by so many bytes from the address that it is the base of
	uint8_t index, scale; // another word that adds to that address, unless the scale is 0
	uint8_t string;       // enum string_form: what it then points to
	int32_t displacement;
};

#define OPERAND_CONSTANT UINT8_MAX

struct operand {
	uint8_t word, size; // a constant's size is 8
	bool is_signed;
};

enum relation {
	RELATION_LESS = 1,
	RELATION_EQUAL = 2,
	RELATION_GREATER = 4,
	RELATION_ANY = 7,
};

enum {
	TEST_ACCEPT = MAX_TESTS,
	TEST_REJECT,
};

struct test {
	uint64_t constant; // for strings, where the text begins among the recipe's
	uint16_t text_size;
	struct operand left, right; // only the right may be a constant
	uint8_t relations;          // those for which it holds
	uint8_t next[2];            // a later test or an end, if it does not hold and if it does
	bool on_strings;
};

// Its tests follow, and then their texts.
struct recipe {
	struct fetch fetches[PROBE_MAX_VALUES];
	uint16_t test_count;
	uint16_t skip; // bytes of code after the thunk that a rejected call leaves out
	uint32_t unused;
};

static inline uint64_t operand_extend(struct operand operand, uint64_t word)
{
	return extend_bytes(word, operand.size, operand.is_signed);
}

// As numbers, whatever the two types.
static inline enum relation relation_between(struct operand left, uint64_t a, struct operand right, uint64_t b)
{
	a = operand_extend(left, a);
	b = operand_extend(right, b);
	bool a_negative = left.is_signed && (int64_t)a < 0;
	bool b_negative = right.is_signed && (int64_t)b < 0;
	if (a_negative != b_negative)
		return a_negative ? RELATION_LESS : RELATION_GREATER;
	if (a == b)
		return RELATION_EQUAL;
	return a < b ? RELATION_LESS : RELATION_GREATER;
}
