#include "trace/decoder.h"

struct shape event_chunk_read_shape(const struct event_chunk *chunk, struct cursor *bytes)
{
	struct shape shape = {.kind = (uint32_t)cursor_uleb(bytes)};
	shape.detail = (uint32_t)cursor_uleb(bytes);
	shape.sp_change = (uint32_t)cursor_sleb(bytes);
	bool names_function = shape.kind == EVENT_ENTER || shape.kind == EVENT_ENTER_WITH ||
			      shape.kind == EVENT_FOUND || shape.kind == EVENT_COUNT || shape.kind == EVENT_TOTALS;
	if (names_function && shape.detail >= chunk->function_count)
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
		uint64_t head = cursor_uleb(&runs);
		uint64_t thread = head >> 1;
		uint64_t count = cursor_uleb(&runs);
		struct event_run run = {
			.thread = (uint32_t)thread,
			.starts_round = head & 1,
			.next = next,
			.end = next + count,
		};
		run.extras = cursor_slice(&extras, cursor_uleb(&runs));
		run.time_ns = cursor_uleb(&runs);
		run.sp = (uint32_t)cursor_uleb(&runs);
		bool fits = count > 0 && count <= event_count - next;
		if (runs.failed || extras.failed || thread >= trace->threads.count || !fits)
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

static void append_whole_words(byte_vec *out, struct event *event, struct relative_base *base)
{
	size_t count = event->value - WORDS_ARE_RELATIVE;
	VEC_RESERVE(out, out->count + WORDS_HEAD_SIZE + count * LONGEST_LEB);
	uint8_t *start = out->items + out->count;
	uint8_t *end = start + WORDS_HEAD_SIZE;
	for (size_t i = 0; i < count; i++) {
		base->words[i] += (uint64_t)cursor_sleb(&event->more);
		end = put_sleb(end, (int64_t)base->words[i]);
	}
	// With no bytes, the words are unknown.
	if (event->more.failed)
		end = start + WORDS_HEAD_SIZE;
	start[0] = (uint8_t)count;
	start[1] = (uint8_t)(end - start - WORDS_HEAD_SIZE);
	out->count += (size_t)(end - start);
}

// Appends the run's extras to `whole_extras`.
static void resolve_run(struct event_chunk *chunk, struct event_run run, struct relative_base *bases)
{
	const uint8_t *copied = run.extras.at;
	const uint8_t *end = run.extras.end;
	while (run.next < run.end) {
		uint16_t symbol = chunk->symbols[run.next];
		struct event event = event_run_next(chunk, &run);
		if (!event_kind_has_payload(event.kind) || event.value - WORDS_ARE_RELATIVE > MAX_RELATIVE_WORDS ||
		    symbol >= chunk->shapes.count || run.extras.failed)
			continue;
		bytes_append(&chunk->whole_extras, copied, (size_t)(event.more.at - WORDS_HEAD_SIZE - copied));
		append_whole_words(&chunk->whole_extras, &event, &bases[symbol]);
		copied = run.extras.at;
	}
	bytes_append(&chunk->whole_extras, copied, (size_t)(end - copied));
}

// Relative words can be read only in the chunk's own order, and its readers have others.
static void resolve_words(struct event_chunk *chunk)
{
	bool any = false;
	VEC_EACH(shape, &chunk->shapes)
		any |= event_kind_has_payload(shape->kind);
	if (!any)
		return;
	AUTO_FREE struct relative_base *bases = NEW_ARRAY(struct relative_base, chunk->shapes.count);
	AUTO_FREE size_t *ends = NEW_ARRAY(size_t, chunk->runs.count + 1);
	chunk->whole_extras.count = 0;
	for (size_t i = 0; i < chunk->runs.count; i++) {
		resolve_run(chunk, chunk->runs.items[i], bases);
		ends[i] = chunk->whole_extras.count;
	}
	struct cursor whole = cursor_over(chunk->whole_extras.items, chunk->whole_extras.count);
	for (size_t i = 0; i < chunk->runs.count; i++)
		chunk->runs.items[i].extras = cursor_slice(&whole, ends[i] - (i ? ends[i - 1] : 0));
}

bool event_chunk_load(struct event_chunk *chunk, const struct trace *trace, size_t index)
{
	if (!trace_read_columns(trace, &trace->event_chunks.items[index], COLUMN_COUNT, &chunk->buffers))
		return false;
	struct column_data columns[COLUMN_COUNT];
	for (size_t i = 0; i < COLUMN_COUNT; i++)
		columns[i] = (struct column_data){chunk->buffers.columns[i].items, chunk->buffers.columns[i].count};
	if (!event_chunk_view(chunk, trace, columns))
		return false;
	resolve_words(chunk);
	return true;
}

void event_chunk_deinit(struct event_chunk *chunk)
{
	chunk_columns_deinit(&chunk->buffers);
	VEC_FREE(&chunk->whole_extras);
	VEC_FREE(&chunk->shapes);
	VEC_FREE(&chunk->runs);
}
