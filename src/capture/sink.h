// Where events and everything else about a recording go. Whoever holds the drain's lock may use it.
#pragma once

#include "base/histogram.h"
#include "capture/arch.h"
#include "capture/clock.h"
#include "capture/code_views.h"
#include "capture/elide.h"
#include "capture/flight.h"
#include "capture/off_cpu.h"
#include "control/catalog.h"
#include "control/record.h"
#include "features/locks/lock_table.h"
#include "features/values/settings.h"
#include "trace/encoder.h"

struct ran_function {
	struct module *module;
	uint32_t index;
};

struct known_module {
	uint32_t first_id;
	struct module *module;
};

struct sink {
	struct trace_writer *writer;
	struct encoder encoder;
	struct clock clock;
	struct probe_cost calibrated;
	struct histogram calibrations; // of which that is the median
	uint64_t calibration_count;
	uint64_t sampled_ps, samples;     // of the same cost, by the program's own threads
	VEC(struct known_module) modules; // those that the trace knows of, by first id
	struct map start_by_function, text_by_hash, frame_by_key;
	uint32_t markers, enumerations; // how many the trace has
	struct lock_table locks;
	struct off_cpu off_cpu;
	byte_vec more;                      // of the event in hand
	VEC(struct ran_function) functions; // as the trace numbers them
	size_t named_functions;             // those whose source positions have been written
	uint64_t events, calls, marker_hits, lost_events, stalled_ns;
	uint64_t processes;   // each counts once, however often it execs
	uint64_t noted_lost;  // those that an event has told of
	struct trace outline; // what walks over the events need to know of the rest
	struct call_visitor no_visitor;
	struct tracker digest;
	uint64_t read_until_ns, next_checkpoint; // the second is a count of events
	VEC(struct live_walk *) walks;           // these see every event
	struct event_chunk chunk;
	struct watcher *watcher; // each of these three may be NULL
	struct elider *elider;
	struct flight *flight;
	bool skimming; // what is read now is too old to keep
	struct overhead busiest;
	string_vec notices;
	bool has_gap;
};

void sink_init(struct sink *sink, struct trace_writer *writer, bool kernel_clock, struct probe_cost calibrated);
void sink_deinit(struct sink *sink);
// Comes before all of the following.
void sink_start(struct sink *sink, const struct trace_start *start);
// Has the visitor see every call.
void sink_add_walk(struct sink *sink, struct call_visitor *visitor);
// Every event before the round has been read, and none after `until_ns` will be in it.
void sink_begin_round(struct sink *sink, uint64_t until_ns);
// Writes everything that has been read, or for a flight recorder puts it in its segments.
void sink_flush(struct sink *sink);
struct trace_end sink_end(const struct sink *sink);
// These return the trace's number.
uint32_t sink_add_process(struct sink *sink, uint32_t pid, uint32_t parent_pid, const char *command,
			  enum process_origin origin);
uint32_t sink_add_thread(struct sink *sink, uint32_t process, uint32_t tid);
void sink_name_thread(struct sink *sink, uint32_t thread, const char *name);
// After its last event. A flight recorder gives the number to another in time.
void sink_end_thread(struct sink *sink, uint32_t thread);
// Likewise, once no further thread will be added to it. Those that it has may go on.
void sink_end_process(struct sink *sink, uint32_t process);
void sink_add_task(struct sink *sink, const struct trace_task *goroutine);
// Its time is within a pause of the process, none of whose later events has been read.
void sink_demote(struct sink *sink, struct trace_demotion demotion);
// A shared core can be several times slower for some milliseconds, so one calibration is not enough.
void sink_recalibrate(struct sink *sink, struct probe_cost cost);
void sink_note_probe_cost(struct sink *sink, uint32_t sampled);
// The best figure so far.
struct probe_cost sink_probe_cost(const struct sink *sink);
// Records how many of a module's functions are traced, and why the others are not. The catalog's lock is held too.
void sink_describe_module(struct sink *sink, struct module *module);
// Likewise, for the static probes that have been chosen since the last time.
void sink_describe_markers(struct sink *sink, const chosen_probe_vec *markers);
// The trace's number for the function with this id, or NO_INDEX if there is none.
uint32_t sink_function(struct sink *sink, uint32_t id);
// The same for the function at `pc`, plus one; or 0.
uint32_t sink_function_at(struct sink *sink, const struct code_views *code, uint64_t pc);
// Takes the trace's number. The caller frees the name.
char *sink_function_name(const struct sink *sink, uint32_t function);
// The trace's number for a text that events refer to.
uint32_t sink_text(struct sink *sink, const char *text);
// Something that the user should know about this recording. Repeats are dropped.
void sink_notice(struct sink *sink, const char *text);
// A notice that names a process, a library or an interval that weft did not see. It makes the trace incomplete.
void sink_gap(struct sink *sink, const char *text);
// Looks up the source positions of the functions that ran, and the names of locks, since the last time.
void sink_write_names(struct sink *sink);
