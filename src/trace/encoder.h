// Packs events into a chunk's columns.
//
// Events come in runs, each from one thread, and runs come in rounds: every event of a round is earlier than every
// event of the next. An event is a symbol, which stands for its shape, and the time since the one before.
#pragma once

#include "base/map.h"
#include "trace/writer.h"

struct encoder {
	struct trace_writer *writer;
	struct map symbol_by_key;
	uint16_t *symbols;
	uint8_t *deltas;
	size_t count;
	byte_vec runs, shapes, extras;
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

// Ends the chunk if it is nearly full, so that a round of about the usual size lies in one.
void encoder_begin_round(struct encoder *encoder);

void encoder_begin_run(struct encoder *encoder);
// `start_ns` and `start_sp` are what the run's first delta and first change of sp count from.
void encoder_end_run(struct encoder *encoder, uint32_t thread, uint64_t start_ns, uint32_t start_sp);

// `key` is any number that only this shape has. Returns NO_INDEX until encoder_define() has been told of it.
static inline uint32_t encoder_find(const struct encoder *encoder, uint64_t key)
{
	return map_get(&encoder->symbol_by_key, key);
}

// The event must be added next.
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

// Follows the value, for a kind that has more.
static inline void encoder_add_more(struct encoder *encoder, const byte_vec *more)
{
	bytes_uleb(&encoder->extras, more->count);
	bytes_append(&encoder->extras, more->items, more->count);
}
