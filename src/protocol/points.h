// A point is a probe that writes an event of its own, with values that it captured. It is how a feature adds a kind of
// slot: each feature numbers its own points, so they need no kind in the slot's word, and no list here.
#pragma once

#include "base/feature.h"
#include "protocol/pool.h"

// A point's detail is its id, which names its feature, and above that an argument that is the feature's to use.
#define POINT_NUMBER_BITS 6
#define POINT_ID_BITS 10
#define POINT_ARGUMENT_BITS (32 - WORD_KIND_BITS - POINT_ID_BITS)

#define FIRST_POINT_OF(feature) ((feature) << POINT_NUMBER_BITS)
#define POINT_DETAIL(id, argument) ((uint32_t)(argument) << POINT_ID_BITS | (id))
#define POINT_WORD(id, argument) WORD(WORD_POINT, POINT_DETAIL(id, argument))

_Static_assert(FIRST_POINT_OF(MAX_FEATURES) <= 1 << POINT_ID_BITS, "every feature has its range");

static inline uint32_t point_id(uint32_t word)
{
	return WORD_DETAIL(word) & ((1U << POINT_ID_BITS) - 1);
}

static inline uint32_t point_argument(uint32_t word)
{
	return WORD_DETAIL(word) >> POINT_ID_BITS;
}

// Below MAX_FEATURES, but a word from the traced process may name one that does not exist.
static inline size_t point_feature(uint32_t word)
{
	return point_id(word) >> POINT_NUMBER_BITS;
}
