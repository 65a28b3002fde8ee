// The forms that an event has between its slots and the trace.
#pragma once

#include "base/bytes.h"
#include "capture/clock.h"
#include "protocol/pool.h"

// A point's slots, which may hold anything.
struct raw_point {
	uint32_t id, argument;
	uint32_t sp; // not yet shifted
	uint64_t ticks;
	const uint64_t *values;
	size_t count;
};

// As the trace will have it.
struct point_event {
	uint32_t kind, detail;
	uint32_t sp; // shifted
	uint64_t value;
	byte_vec *more; // for a kind that has more
};

static inline bool slot_has_time(uint32_t word)
{
	return word != WORD_VALUE && word != WORD_BYTES && WORD_KIND(word) != WORD_UNTIMED;
}

// Returns `end` if there is none from `at` on.
static inline size_t slots_next_timed(const volatile struct slot *slots, size_t at, size_t end)
{
	while (at < end && !slot_has_time(slots[at].word))
		at++;
	return at;
}

// The first slot with a later time, or `count`.
static inline size_t slots_first_after(const struct clock *clock, uint64_t time_ns, const volatile struct slot *slots,
				       size_t count)
{
	size_t low = 0, high = count, found = count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		size_t at = slots_next_timed(slots, middle, high);
		if (at < high && clock_time_ns(clock, slots[at].ticks) <= time_ns) {
			low = at + 1;
		} else {
			found = at < high ? at : found;
			high = middle;
		}
	}
	return found;
}
