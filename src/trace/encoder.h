// Packs events into a chunk's columns.
//
// Events come in runs, each from one thread, and runs come in rounds: every event of a round is earlier than every
// event of the next, unless its thread was preempted in the probe. An event is a symbol, which stands for its shape,
// and the time since the one before.
#pragma once

#include "base/map.h"
#include "trace/writer.h"

struct encoder {
	struct trace_writer *writer;
	// If set, it gets each chunk in place of the writer.
	void (*take)(struct encoder *encoder, const struct column_data columns[COLUMN_COUNT]);
	struct map symbol_by_key;
	uint16_t *symbols;
	uint8_t *deltas;
	size_t count;
	byte_vec runs, shapes, extras;
	VEC(struct relative_base) bases; // by symbol
	uint32_t shape_count;
	size_t run_start, run_extras_start;
	bool new_round;
};

// The longest run.
#define ENCODER_MAX_RUN 4096
#define ENCODER_USUAL_ROUND (1U << 18)

void encoder_init(struct encoder *encoder, struct trace_writer *writer);
void encoder_deinit(struct encoder *encoder);
// Writes a chunk, unless it would be empty.
void encoder_flush(struct encoder *encoder);

// Ends the chunk early, so that a round of about the usual size lies in one.
void encoder_begin_round(struct encoder *encoder);

void encoder_begin_run(struct encoder *encoder);
// `start_ns` and `start_sp` are what the run's first delta and first change of sp count from.
void encoder_end_run(struct encoder *encoder, uint32_t thread, uint64_t start_ns, uint32_t start_sp);

// `key` is any number that only this shape has. Returns NO_INDEX until encoder_define() has been told of it.
static inline uint32_t encoder_find(const struct encoder *encoder, uint64_t key)
{
	return map_get(&encoder->symbol_by_key, key);
}

// The event must be added next. With a key of 0, the shape is not remembered.
uint32_t encoder_define(struct encoder *encoder, uint64_t key, struct shape shape);

// An event with a value is followed at once by encoder_add_value().
static inline void encoder_add(struct encoder *encoder, uint32_t symbol, uint64_t delta_ns)
{
	size_t at = encoder->count++;
	encoder->symbols[at] = (uint16_t)symbol;
	encoder->deltas[at] = (uint8_t)MIN(delta_ns, DELTA_ESCAPE);
	if (UNLIKELY(delta_ns >= DELTA_ESCAPE))
		bytes_uleb(&encoder->extras, delta_ns - DELTA_ESCAPE);
}

static inline void encoder_add_value(struct encoder *encoder, uint64_t value)
{
	bytes_uleb(&encoder->extras, value);
}

// In place of that, for an event that has more.
void encoder_add_more(struct encoder *encoder, uint64_t value, struct cursor more);
// Any event, more slowly. The keys that it uses have their low four bits clear.
void encoder_add_event(struct encoder *encoder, struct shape shape, uint64_t delta_ns, uint64_t value,
		       struct cursor more);
// The key that it gives a shape, or 0 if it has none.
static inline uint64_t encoder_key(struct shape shape)
{
	enum {
		KIND_SHIFT = 4,
		DETAIL_SHIFT = 11,
		SP_SHIFT = 39,
	};
	int64_t change = (int32_t)shape.sp_change;
	bool fits = shape.detail < 1U << (SP_SHIFT - DETAIL_SHIFT) && llabs(change) < 1 << (63 - SP_SHIFT);
	return fits ? (uint64_t)change << SP_SHIFT | (uint64_t)shape.detail << DETAIL_SHIFT |
			       (shape.kind + 1) << KIND_SHIFT
		    : 0;
}
