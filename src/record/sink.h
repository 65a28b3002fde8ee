// Where events and everything else about a recording go. Whoever holds the drain's lock may use it.
#pragma once

#include "arch/calibrate.h"
#include "record/catalog.h"
#include "record/clock.h"
#include "record/code_views.h"
#include "record/off_cpu.h"
#include "record/record.h"
#include "trace/encoder.h"

struct ran_function {
	struct module *module;
	uint32_t index;
};

struct lock_variable {
	struct module *module;
	uint64_t address;
	uint32_t lock;
};

struct sink {
	struct trace_writer *writer;
	struct encoder encoder;
	struct clock clock;
	struct probe_cost calibrated;
	uint64_t sampled_ps, samples; // of the same cost, by the program's own threads
	VEC(struct module *) modules; // those that the trace knows of, by first id
	struct map function_by_id, start_by_function, text_by_hash, frame_by_key;
	byte_vec lock_kinds;
	VEC(struct lock_variable) variables;
	struct off_cpu off_cpu;
	byte_vec more;                      // of the event in hand
	VEC(struct ran_function) functions; // as the trace numbers them
	uint64_t events, calls, lost_events;
	struct overhead busiest;
	string_vec notices;
};

void sink_init(struct sink *sink, struct trace_writer *writer, bool kernel_clock, struct probe_cost calibrated);
void sink_deinit(struct sink *sink);
void sink_note_probe_cost(struct sink *sink, uint32_t sampled);
// The best figure so far.
struct probe_cost sink_probe_cost(const struct sink *sink);
// Makes its functions known to sink_function().
void sink_add_module(struct sink *sink, struct module *module);
// Records how many of a module's functions are traced, and why the others are not. The catalog's lock is held too.
void sink_describe_module(struct sink *sink, struct module *module);
// The trace's number for the function with this id, or NO_INDEX if there is none.
uint32_t sink_function(struct sink *sink, uint32_t id);
// The same for the function at `pc`, plus one; or 0.
uint32_t sink_function_at(struct sink *sink, const struct code_views *code, uint64_t pc);
// The trace's number for a text that events refer to.
uint32_t sink_text(struct sink *sink, const char *text);
// Something that the user should know about this recording. Repeats are dropped.
void sink_notice(struct sink *sink, const char *text);
// Looks up the source positions of the functions that ran.
void sink_write_sources(struct sink *sink);
