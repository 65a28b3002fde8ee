#include "trace/encoder.h"

enum {
	MAX_SIDE_COLUMN_SIZE = 8 << 20,
	SYMBOL_SLOTS = 1 << 14,
};

void encoder_init(struct encoder *encoder, struct trace_writer *writer)
{
	*encoder = (struct encoder){
		.writer = writer,
		.symbols = NEW_ARRAY(uint16_t, MAX_CHUNK_EVENTS),
		.deltas = NEW_ARRAY(uint8_t, MAX_CHUNK_EVENTS),
	};
	map_reserve(&encoder->symbol_by_key, SYMBOL_SLOTS);
}

void encoder_deinit(struct encoder *encoder)
{
	map_deinit(&encoder->symbol_by_key);
	free(encoder->symbols);
	free(encoder->deltas);
	VEC_FREE(&encoder->runs);
	VEC_FREE(&encoder->shapes);
	VEC_FREE(&encoder->extras);
	VEC_FREE(&encoder->bases);
}

void encoder_flush(struct encoder *encoder)
{
	if (!encoder->count)
		return;
	const struct column_data columns[COLUMN_COUNT] = {
		[COLUMN_RUNS] = {encoder->runs.items, encoder->runs.count},
		[COLUMN_SHAPES] = {encoder->shapes.items, encoder->shapes.count},
		[COLUMN_SYMBOLS] = {encoder->symbols, encoder->count * sizeof(*encoder->symbols)},
		[COLUMN_DELTAS] = {encoder->deltas, encoder->count},
		[COLUMN_EXTRAS] = {encoder->extras.items, encoder->extras.count},
	};
	if (encoder->take)
		encoder->take(encoder, columns);
	else
		trace_write_events(encoder->writer, columns);
	map_clear(&encoder->symbol_by_key);
	encoder->bases.count = 0;
	encoder->count = encoder->runs.count = encoder->shapes.count = encoder->extras.count = encoder->shape_count = 0;
}

void encoder_begin_round(struct encoder *encoder)
{
	if (encoder->count + ENCODER_USUAL_ROUND > MAX_CHUNK_EVENTS / 2 ||
	    MAX(encoder->extras.count, encoder->runs.count) > MAX_SIDE_COLUMN_SIZE / 4)
		encoder_flush(encoder);
	encoder->new_round = true;
}

void encoder_begin_run(struct encoder *encoder)
{
	if (encoder->count + ENCODER_MAX_RUN > MAX_CHUNK_EVENTS || encoder->extras.count > MAX_SIDE_COLUMN_SIZE ||
	    encoder->runs.count > MAX_SIDE_COLUMN_SIZE)
		encoder_flush(encoder);
	encoder->run_start = encoder->count;
	encoder->run_extras_start = encoder->extras.count;
}

void encoder_end_run(struct encoder *encoder, uint32_t thread, uint64_t start_ns, uint32_t start_sp)
{
	if (encoder->count == encoder->run_start)
		return;
	bytes_uleb(&encoder->runs, (uint64_t)thread << 1 | encoder->new_round);
	bytes_uleb(&encoder->runs, encoder->count - encoder->run_start);
	bytes_uleb(&encoder->runs, encoder->extras.count - encoder->run_extras_start);
	bytes_uleb(&encoder->runs, start_ns);
	bytes_uleb(&encoder->runs, start_sp);
	encoder->new_round = false;
}

uint32_t encoder_define(struct encoder *encoder, uint64_t key, struct shape shape)
{
	bool has_room = key && encoder->shape_count < SYMBOL_ESCAPE;
	byte_vec *column = has_room ? &encoder->shapes : &encoder->extras;
	bytes_uleb(column, shape.kind);
	bytes_uleb(column, shape.detail);
	bytes_sleb(column, (int32_t)shape.sp_change);
	if (!has_room)
		return SYMBOL_ESCAPE;
	map_put(&encoder->symbol_by_key, key, encoder->shape_count);
	return encoder->shape_count++;
}

void encoder_add_event(struct encoder *encoder, struct shape shape, uint64_t delta_ns, uint64_t value,
		       struct cursor more)
{
	uint64_t key = encoder_key(shape);
	uint32_t symbol = key ? encoder_find(encoder, key) : NO_INDEX;
	encoder_add(encoder, symbol == NO_INDEX ? encoder_define(encoder, key, shape) : symbol, delta_ns);
	if (shape.kind >= FIRST_EVENT_WITH_MORE)
		encoder_add_more(encoder, value, more);
	else if (shape.kind >= FIRST_EVENT_WITH_VALUE)
		encoder_add_value(encoder, value);
}

void encoder_add_more(struct encoder *encoder, uint64_t value, struct cursor more)
{
	encoder_add_value(encoder, value);
	bytes_uleb(&encoder->extras, cursor_left(&more));
	bytes_append(&encoder->extras, more.at, cursor_left(&more));
}
