#include "trace/decoder.h"

struct shape event_chunk_read_shape(const struct event_chunk *chunk, struct cursor *bytes)
{
	struct shape shape = {.kind = (uint32_t)cursor_uleb(bytes)};
	shape.detail = (uint32_t)cursor_uleb(bytes);
	shape.sp_change = (uint32_t)cursor_sleb(bytes);
	if ((shape.kind == EVENT_ENTER || shape.kind == EVENT_ENTER_WITH || shape.kind == EVENT_COUNT ||
	     shape.kind == EVENT_TOTALS) &&
	    shape.detail >= chunk->function_count)
		cursor_fail(bytes);
	return bytes->failed ? (struct shape){EVENT_PROBE} : shape;
}

static struct cursor over(struct column_data column)
{
	return cursor_over(column.bytes, column.size);
}

static bool read_runs(struct event_chunk *chunk, const struct trace *trace, struct cursor runs, struct cursor extras,
		      size_t event_count)
{
	size_t next = 0;
	while (cursor_left(&runs)) {
		uint64_t thread = cursor_uleb(&runs), count = cursor_uleb(&runs);
		struct event_run run = {(uint32_t)(thread >> 1), thread & 1, next, next + count,
					cursor_slice(&extras, cursor_uleb(&runs))};
		run.time_ns = cursor_uleb(&runs);
		run.sp = (uint32_t)cursor_uleb(&runs);
		if (runs.failed || extras.failed || thread >> 1 >= trace->threads.count || !count ||
		    count > event_count - next)
			return false;
		VEC_PUSH(&chunk->runs, run);
		next += count;
	}
	return next == event_count;
}

bool event_chunk_view(struct event_chunk *chunk, const struct trace *trace,
		      const struct column_data columns[COLUMN_COUNT])
{
	chunk->shapes.count = chunk->runs.count = 0;
	chunk->function_count = trace->functions.count;
	size_t event_count = columns[COLUMN_DELTAS].size;
	if (event_count > MAX_CHUNK_EVENTS || columns[COLUMN_SYMBOLS].size != event_count * sizeof(uint16_t))
		return false;
	chunk->symbols = columns[COLUMN_SYMBOLS].bytes;
	chunk->deltas = columns[COLUMN_DELTAS].bytes;
	struct cursor shapes = over(columns[COLUMN_SHAPES]);
	while (cursor_left(&shapes) && chunk->shapes.count < SYMBOL_ESCAPE)
		VEC_PUSH(&chunk->shapes, event_chunk_read_shape(chunk, &shapes));
	return !shapes.failed &&
	       read_runs(chunk, trace, over(columns[COLUMN_RUNS]), over(columns[COLUMN_EXTRAS]), event_count);
}

bool event_chunk_load(struct event_chunk *chunk, const struct trace *trace, size_t index)
{
	if (!trace_read_columns(trace, &trace->event_chunks.items[index], COLUMN_COUNT, &chunk->buffers))
		return false;
	struct column_data columns[COLUMN_COUNT];
	for (size_t i = 0; i < COLUMN_COUNT; i++)
		columns[i] = (struct column_data){chunk->buffers.columns[i].items, chunk->buffers.columns[i].count};
	return event_chunk_view(chunk, trace, columns);
}

void event_chunk_deinit(struct event_chunk *chunk)
{
	chunk_columns_deinit(&chunk->buffers);
	VEC_FREE(&chunk->shapes);
	VEC_FREE(&chunk->runs);
}
