// Where events and everything else about a recording go. Whoever holds the drain's lock may use it.
#pragma once

#include "capture/clock.h"
#include "capture/cost_meter.h"
#include "capture/dictionary.h"
#include "capture/elide.h"
#include "capture/flight.h"
#include "capture/hooks.h"
#include "kernel/scheduler.h"
#include "trace/encoder.h"

// What jit.c keeps.
struct jit {
	VEC(struct jit_process *) processes;
	uint64_t unnamed_samples;
};

// What unfiled.c keeps.
struct unfiled {
	VEC(struct unfiled_module *) modules;
	struct map number_by_key;
};

// Hears of each sample as it is written. `functions` are the trace's numbers or NO_INDEX, innermost first.
struct sample_listener {
	void (*hear)(struct sample_listener *listener, const uint32_t *functions, size_t count, uint64_t ns,
		     unsigned flags);
};

struct demotion_listener {
	void (*hear)(struct demotion_listener *listener, const struct trace_demotion *demotion);
};

struct sink {
	struct trace_writer *writer;
	struct encoder encoder;
	struct clock clock;
	struct dictionary dictionary;
	struct map frame_by_key, place_by_key; // stacks.c and places.c keep these
	uint32_t place_count;
	struct unfiled unfiled;
	struct jit jit;
	struct cost_meter cost;
	struct tallies tallies;
	uint64_t spent_events, waiting_ns; // of the threads that have ended; counts are in the first, by their cost
	string_vec notices;
	bool has_gap;

	// Following the calls as they pass
	struct trace outline; // what walks over the events need to know of the rest
	struct tracker tracker;
	uint64_t read_until_ns, next_checkpoint; // the second is a count of events
	VEC(struct live_walk *) walks;           // these see every event

	// Each of these may be NULL.
	struct kernel_source *kernel;
	struct sample_listener *sample_listener;
	struct demotion_listener *demotion_listener;
	struct watcher *watcher;
	struct elider *elider;
	struct flight *flight;
	bool skimming; // what is read now is too old to keep

	VEC(quick_path *) quick_paths;
	void *features[MAX_FEATURES];

	// Memory that is used again
	byte_vec more;
	struct event_chunk chunk;
	struct call_visitor no_visitor;
};

// `watcher` may be NULL.
void sink_init(struct sink *sink, struct trace_writer *writer, struct watcher *watcher, bool kernel_clock,
	       struct probe_cost calibrated);
void sink_deinit(struct sink *sink);
// Comes before all of the following.
void sink_start(struct sink *sink, const struct trace_start *start);
// Has the visitor see every call.
void sink_add_walk(struct sink *sink, struct call_visitor *visitor);
// For a feature, once the slots that it is fast at have begun to come. Repeats are dropped.
void sink_use_quick_path(struct sink *sink, quick_path *path);

// Every event before the round has been read, and none after `until_ns` will be in it.
void sink_begin_round(struct sink *sink, uint64_t until_ns);
// Writes everything that has been read, or for a flight recorder puts it in its segments.
void sink_flush(struct sink *sink);
// Has features look up the names that take long, for what has been numbered since the last time.
void sink_write_names(struct sink *sink);
struct trace_end sink_end(const struct sink *sink);

// These return the trace's number.
uint32_t sink_add_process(struct sink *sink, const struct trace_process *process);
uint32_t sink_add_thread(struct sink *sink, uint32_t process, uint32_t tid);
void sink_name_thread(struct sink *sink, uint32_t thread, const char *name);
// After its last event. A flight recorder gives the number to another in time.
void sink_end_thread(struct sink *sink, uint32_t thread);
// Likewise, once no further thread will be added to it. Those that it has may go on.
void sink_end_process(struct sink *sink, uint32_t process);
void sink_add_task(struct sink *sink, const struct trace_task *task);
// Its time is within a pause of the process, none of whose later events has been read.
void sink_demote(struct sink *sink, struct trace_demotion demotion);

// Something that the user should know about this recording. Repeats are dropped.
void sink_notice(struct sink *sink, const char *text);
// A notice that names a process, a library or an interval that weft did not see. It makes the trace incomplete.
void sink_gap(struct sink *sink, const char *text);
