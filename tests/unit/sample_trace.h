// A trace for a test to fill with events and read back.
#pragma once

#include "unit.h"

#include "trace/decoder.h"
#include "trace/encoder.h"

#define SAMPLE_PATH "sample.trace"

static inline void sample_begin(struct encoder *encoder, uint32_t threads, uint32_t functions)
{
	struct trace_writer *writer;
	assert_null(trace_writer_create(SAMPLE_PATH, &writer));
	trace_writer_commit(writer);
	trace_write_start(writer, &(struct trace_start){.version = "", .host = "", .command = ""});
	uint32_t process = trace_write_process(writer, 1, 0, "", ORIGIN_NEW),
		 module = trace_write_module(writer, "", "", false);
	for (uint32_t i = 0; i < threads; i++)
		trace_write_thread(writer, process, i);
	for (uint32_t i = 0; i < functions; i++)
		trace_write_function(writer, module, i, false, &(string_vec){(char *[]){"f"}, 1});
	encoder_init(encoder, writer);
}

// `last` is the thread's previous event, and becomes this one. Details must fit in 24 bits.
static inline void sample_add(struct encoder *encoder, struct event *last, struct event event)
{
	struct shape shape = {event.kind, event.detail, event.sp - last->sp};
	uint64_t key = (uint64_t)shape.sp_change << 32 | shape.detail << 8 | shape.kind;
	uint32_t symbol = encoder_find(encoder, key);
	encoder_add(encoder, symbol == NO_INDEX ? encoder_define(encoder, key, shape) : symbol,
		    event.time_ns - last->time_ns);
	if (event.kind >= FIRST_EVENT_WITH_VALUE)
		encoder_add_value(encoder, event.value);
	*last = event;
}

static inline struct trace *sample_finish(struct encoder *encoder)
{
	encoder_flush(encoder);
	trace_write_end(encoder->writer, &(struct trace_end){0});
	assert_null(trace_writer_close(encoder->writer, NULL));
	encoder_deinit(encoder);
	struct trace *trace;
	assert_null(trace_open(SAMPLE_PATH, &trace));
	assert_int_equal(unlink(SAMPLE_PATH), 0);
	return trace;
}
