// Unpacks a chunk of events. The counterpart of encoder.h.
#pragma once

#include "trace/reader.h"

struct event {
	uint32_t kind, detail, sp;
	uint64_t time_ns, value;
	struct cursor more; // good until the next chunk is loaded
	uint32_t position;  // in its chunk
};

// Whether it is an entry or an exit that carries a payload.
static inline bool event_kind_has_payload(uint32_t kind)
{
	return kind == EVENT_ENTER_WITH || kind == EVENT_EXIT_WITH;
}

// Whether it comes from a probe at a function's entry or exit. Such an event concerns only its own thread's stack.
static inline bool event_kind_is_of_call(uint32_t kind)
{
	return kind <= EVENT_TAIL_BLIND || event_kind_has_payload(kind);
}

// The events of a run that are still to be read.
struct event_run {
	uint32_t thread;
	bool starts_round;
	size_t next, end;
	struct cursor extras;
	uint64_t time_ns; // of the last event read
	uint32_t sp;
};

struct event_chunk {
	struct chunk_columns buffers;
	byte_vec whole_extras; // with no relative words
	VEC(struct shape) shapes;
	VEC(struct event_run) runs;
	const uint16_t *symbols;
	const uint8_t *deltas;
	size_t function_count;
};

// Returns false if the chunk is damaged. `chunk` starts zeroed, and can be used again.
bool event_chunk_load(struct event_chunk *chunk, const struct trace *trace, size_t index);
// The same for columns that are in memory, stay there, and have no relative words.
bool event_chunk_view(struct event_chunk *chunk, const struct trace *trace,
		      const struct column_data columns[COLUMN_COUNT]);
void event_chunk_deinit(struct event_chunk *chunk);
// Reads a shape from `bytes`, and fails them if it makes no sense.
struct shape event_chunk_read_shape(const struct event_chunk *chunk, struct cursor *bytes);

// What is to be added to a delta of DELTA_ESCAPE.
static inline uint64_t event_read_long_delta(struct cursor *extras)
{
	return cursor_uleb(extras) & (UINT64_MAX >> 12);
}

// The run must have an event left. If the event is malformed, it is EVENT_PROBE or has no value, and `extras` fails.
// It sets each field in place, since reading them back as wider words to copy them would stall.
static inline void event_run_read(const struct event_chunk *chunk, struct event_run *run, struct event *event)
{
	uint16_t symbol = chunk->symbols[run->next];
	uint64_t delta = chunk->deltas[run->next++];
	struct shape shape = LIKELY(symbol < chunk->shapes.count) ? chunk->shapes.items[symbol]
								  : event_chunk_read_shape(chunk, &run->extras);
	if (UNLIKELY(delta == DELTA_ESCAPE))
		delta += event_read_long_delta(&run->extras);
	run->time_ns += delta;
	run->sp += shape.sp_change;
	uint64_t value = UNLIKELY(shape.kind >= FIRST_EVENT_WITH_VALUE) ? cursor_uleb(&run->extras) : 0;
	event->kind = shape.kind;
	event->detail = shape.detail;
	event->sp = run->sp;
	event->time_ns = run->time_ns;
	event->value = value;
	event->position = (uint32_t)run->next - 1;
	event->more = (struct cursor){0};
	if (UNLIKELY(shape.kind >= FIRST_EVENT_WITH_MORE))
		event->more = cursor_slice(&run->extras, cursor_uleb(&run->extras));
}

static inline struct event event_run_next(const struct event_chunk *chunk, struct event_run *run)
{
	struct event event;
	event_run_read(chunk, run, &event);
	return event;
}
