// A trace as a timeline: spans that nest on tracks. Perfetto's and Chrome's formats and the viewer all draw this.
// Its times are the clock's, with the probes' cost in them.
#pragma once

#include <stdio.h>

#include "analysis/lives.h"
#include "base/string_table.h"
#include "present/datum.h"
#include "present/span.h"

// Perfetto's viewers drop what lies deeper than 254.
#define SCENE_MAX_DEPTH 250

struct track {
	uint8_t owner, lane;
	uint32_t number; // of a process, a thread, a life or a stack
	uint32_t process;
	uint32_t parent;     // NO_INDEX for a process
	uint64_t longest_ns; // of its spans and its children's, plus one; as scene_fit() saw them
	// While a play lasts:
	bool told, taken;
	uint32_t begun; // the open calls whose beginnings have been told
	uint64_t told_ns, free_ns;
};

struct scene;

// Each track's spans begin and end in order of time, and a track comes before its first span and after its parent.
struct scene_sink {
	struct scene *scene; // set by scene_play()
	FILE *out;           // the play stops if this fails. May be NULL

	// Optional.
	void (*track)(struct scene_sink *sink, uint32_t track);
	// Optional. It gets only a span's kind, track, name and start, and never an instant.
	void (*begin)(struct scene_sink *sink, const struct span *span);
	void (*end)(struct scene_sink *sink, const struct span *span);
	// Optional, for a span that is too short.
	void (*too_short)(struct scene_sink *sink, const struct span *span);
};

struct omissions {
	uint64_t calls, others, too_deep;
};

// A piece of a critical path.
struct path_step {
	uint32_t process, thread; // the second may be NO_INDEX for a runtime's task
	uint64_t task_id;         // or 0
	uint64_t start_ns, end_ns;
	uint32_t name, stack; // as a span's
	bool goes_on;         // from the step before
};

struct scene {
	struct trace *trace;
	struct filter *filter;
	struct lives lives;
	struct map track_by_key, name_by_key;
	VEC(struct track) tracks;
	struct string_table texts;
	VEC(struct path_step) steps; // in order of time. They are added before the first play
	uint64_t min_ns;             // shorter spans are left out
	bool keeps_landmarks;
	bool skips_calls; // then `summary` must be set before a play
	// From scene_fit():
	uint64_t whole_size;        // of the output with nothing left out
	uint64_t first_ns, last_ns; // of all spans
	// Of the last play:
	struct scene_sink *sink;
	struct omissions omitted;
	struct walk_summary summary;
};

// The scene can be played once the pass has been run.
void scene_init(struct scene *scene, struct pass *pass);
void scene_deinit(struct scene *scene);
// The first names are the trace's functions. Only stacks have been escaped.
const char *scene_name(struct scene *scene, uint32_t name);
// The caller frees it.
char *scene_title(struct scene *scene, uint32_t track);
const char *span_category(enum span_kind kind);
typedef void note_callback(void *context, const char *key, const struct datum *value);
// What else is known of a span: arguments, results, an outcome, a stack or a task.
void scene_notes(struct scene *scene, const struct span *span, note_callback *note, void *context);
// Those of them that come from a span's `call`.
void scene_call_notes(const struct trace *trace, const struct call *call, bool is_instant, note_callback *note,
		      void *context);

static inline bool span_has_notes(const struct span *span)
{
	const struct call *call = span->call;
	if (!call)
		return span->stack || span->task_id;
	return call->payloads || call->outcome != OUTCOME_RETURNED || call->id < 0;
}

// These are for the sources of spans.
uint32_t scene_track(struct scene *scene, enum owner owner, uint32_t number, uint32_t process, enum lane lane);
// NULL unless it is a runtime's task that the scene knows.
const struct identity *scene_identity(const struct scene *scene, uint32_t process, struct task task);
// A runtime's task must be known.
uint32_t scene_task_track(struct scene *scene, uint32_t process, struct task task, enum lane lane);
uint32_t scene_thread_track(struct scene *scene, uint32_t thread, enum lane lane);
// That of the task that the thread runs, if it is known, and else the thread's.
uint32_t scene_track_of(struct scene *scene, uint32_t thread, struct task task, enum lane lane);
uint32_t scene_text(struct scene *scene, const char *text);
// Tells the sink of the track and its parents, unless it has been told already.
void scene_tell_track(struct scene *scene, uint32_t index);
// Counts the span as left out, unless it returns true.
bool scene_keeps(struct scene *scene, const struct span *span);
void scene_begin(struct scene *scene, struct span *span);
void scene_end(struct scene *scene, struct span *span);
// All three, for a span with none inside it.
void scene_add(struct scene *scene, struct span span);
