// Points: probes that write an event of their own, with values that they capture.
#pragma once

#include <assert.h>

#include "arch/machine.h"
#include "base/cache.h"
#include "base/vec.h"
#include "protocol/pool.h"

// A value for a probe to record: a register, by its number in DWARF, and then loads through it that cannot fault.
struct capture {
	uint8_t reg, load_count;
	int32_t offsets[3];
};

static inline struct capture capture_register(uint8_t reg)
{
	return (struct capture){.reg = reg};
}

static inline struct capture capture_load(struct capture from, uint32_t offset)
{
	assert(from.load_count < ARRAY_SIZE(from.offsets));
	from.offsets[from.load_count++] = (int32_t)offset;
	return from;
}

// In place of a register: a number, or an address in the file, in the first two offsets.
enum {
	CAPTURE_CONSTANT = 254,
	CAPTURE_ADDRESS
};

static inline struct capture capture_number(uint8_t kind, uint64_t number)
{
	return (struct capture){.reg = kind, .offsets = {(int32_t)number, (int32_t)(number >> 32)}};
}

static inline void capture_add_to_key(const struct capture *value, struct cache_key *key)
{
	int32_t facts[] = {value->reg, value->load_count, value->offsets[0], value->offsets[1], value->offsets[2]};
	cache_key_add(key, facts, sizeof(facts));
}

struct emitter; // the machine's
struct point;

// For a point whose code a feature writes. With the word WORD_ENTER or WORD_EXIT, such a point stands in for the
// function's own probe. Offsets are in the function.
struct custom_probe_ops {
	// Writes the code for any other word than WORD_EXIT.
	void (*emit)(struct emitter *emitter, const struct point *point, uint32_t word, uint32_t offset);

	// For WORD_EXIT: writes the exit's event, or returns false to leave that to the ordinary probe.
	bool (*emit_exit)(struct emitter *emitter, const struct point *point, uint32_t offset);
	// Writes a test that comes before either, if one is needed. An exit that fails it returns at once if
	// `may_return`. Otherwise it takes the jump that this returns, which is 0 without a test.
	uint32_t (*emit_exit_guard)(struct emitter *emitter, const struct point *point, uint32_t offset, bool is_silent,
				    bool may_return);

	// For a point that has custom data. The key takes whatever the code depends on.
	void (*add_to_key)(const void *custom, struct cache_key *key);
	void (*destroy)(void *custom);
};

enum point_place {
	POINT_AT_ENTRY, // before the entry probe
	POINT_AT_RETURNS,
	POINT_AT_OFFSET,
	POINT_AFTER_OFFSET,
};

// A probe that writes an event of its own, whether or not its function is traced.
struct point {
	uint32_t word, offset;
	uint8_t place, value_count;
	bool in_agent; // the agent takes the values, which is far slower
	struct capture values[POINT_MAX_VALUES];
	const struct custom_probe_ops *custom_ops; // or NULL
	void *custom;
};

typedef VEC(struct point) point_vec;

// One that captures nothing yet.
static inline struct point point_of(uint32_t id, enum point_place place)
{
	return (struct point){.word = WORD(WORD_POINT, id), .place = (uint8_t)place};
}

static inline void point_capture(struct point *point, struct capture value)
{
	assert(point->value_count < POINT_MAX_VALUES);
	point->values[point->value_count++] = value;
}

// A guard keeps the recorder from interrupting a system call: see agent/guard.h. It is one such point before the
// instruction and one after. They write no event, and on each side they come after any other.
static inline bool point_is_guard(const struct point *point)
{
	return point->word == WORD_SYSCALL;
}

// Likewise for a barrier, behind which a thread need not be stopped: see agent/barrier.h.
static inline bool point_is_barrier(const struct point *point)
{
	return point->word == WORD_BARRIER;
}

// Such a point is of no use unless its function is traced.
static inline bool point_replaces_probe(const struct point *point)
{
	uint32_t kind = WORD_KIND(point->word);
	return point->custom_ops && (kind == WORD_ENTER || kind == WORD_EXIT);
}
