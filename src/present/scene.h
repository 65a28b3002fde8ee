// A trace as a timeline: spans that nest on tracks. Perfetto's and Chrome's formats and the viewer all draw this.
// Its times are the clock's, with the probes' cost in them.
#pragma once

#include <stdio.h>

#include "analysis/lives.h"
#include "base/string_table.h"

// Perfetto's viewers drop what lies deeper than 254.
#define SCENE_MAX_DEPTH 250

enum owner {
	OWNER_PROCESS,
	OWNER_THREAD,
	OWNER_GOROUTINE,
	OWNER_COROUTINE,
};

// An owner's first lane is the parent of its others.
enum lane {
	LANE_CALLS,
	LANE_STATE,
	LANE_LOCKS,
	LANE_GOROUTINES,
	LANE_COLLECTOR,
	LANE_PAUSES,
	LANE_EVENTS,
	LANE_COUNT,
};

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

enum span_kind {
	SPAN_CALL,
	SPAN_INHERITED,
	SPAN_LOCK,
	SPAN_OFF_CPU,
	SPAN_RUNNING,
	SPAN_RUNNABLE,
	SPAN_BLOCKED,
	SPAN_SUSPENSION,
	// The rest are landmarks, which stay however short they are, unless they would take half of the room.
	SPAN_COLLECTION,
	SPAN_PAUSE,
	// And these have no length.
	SPAN_PROBE,
	SPAN_NOTICE,
	SPAN_KIND_COUNT,
};

#define FIRST_LANDMARK SPAN_COLLECTION
#define FIRST_INSTANT SPAN_PROBE

struct span {
	uint8_t kind;
	uint32_t track, depth;
	uint32_t name; // see scene_name()
	uint64_t start_ns, end_ns;
	const struct call *call; // for a call's end and a static probe; otherwise NULL
	uint32_t stack;          // a name, plus one; or 0
	uint32_t waker;          // a track, plus one; or 0
	uint64_t woken_ns;
	uint64_t task_id; // or 0, also where the track says it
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
	// Optional, for a span that is too short. Returns true to have it all the same.
	bool (*plead)(struct scene_sink *sink, const struct span *span);
};

// In bytes of output.
struct scene_prices {
	unsigned span, arrow, track, note;
	unsigned name_copies; // in each span; 0 if a name is written once for all
};

struct omissions {
	uint64_t calls, others, too_deep;
};

struct scene {
	struct trace *trace;
	struct filter *filter;
	struct lives lives;
	struct map track_by_key, name_by_key;
	VEC(struct track) tracks;
	struct string_table texts;
	uint64_t min_ns; // shorter spans are left out
	bool keeps_landmarks;
	// From scene_fit():
	uint64_t whole_size;        // of the output with nothing left out
	uint64_t first_ns, last_ns; // of all spans
	// Of the last play:
	struct scene_sink *sink;
	struct omissions omitted;
	struct walk_summary summary;
};

// scene.c
void scene_init(struct scene *scene, struct trace *trace, struct filter *filter);
void scene_deinit(struct scene *scene);
void scene_play(struct scene *scene, struct scene_sink *sink);
// The first names are the trace's functions. Only stacks have been escaped.
const char *scene_name(struct scene *scene, uint32_t name);
// The caller frees it.
char *scene_title(struct scene *scene, uint32_t track);
const char *span_category(enum span_kind kind);
typedef void note_callback(void *context, const char *key, const struct value *value);
// What else is known of a span: arguments, results, an outcome, a stack or a goroutine.
void scene_notes(struct scene *scene, const struct span *span, note_callback *note, void *context);

static inline bool span_has_notes(const struct span *span)
{
	return span->call ? span->call->values || span->call->outcome || span->call->id < 0
			  : span->stack || span->task_id;
}

// These are for the sources of spans.
uint32_t scene_track(struct scene *scene, enum owner owner, uint32_t number, uint32_t process, enum lane lane);
// The goroutine's, if it has an id that is known, and else the thread's.
uint32_t scene_track_of(struct scene *scene, uint32_t thread, uint64_t task_id, enum lane lane);
uint32_t scene_text(struct scene *scene, const char *text);
// Marks it and its parents as told, and tells the sink of those that were not.
void scene_tell_track(struct scene *scene, uint32_t index);
// Counts the span as left out, unless it returns true.
bool scene_keeps(struct scene *scene, const struct span *span);
void scene_begin(struct scene *scene, struct span *span);
void scene_end(struct scene *scene, struct span *span);
// All three, for a span with none inside it.
void scene_add(struct scene *scene, struct span span);

// scene_calls.c
void scene_play_calls(struct scene *scene);
// scene_waits.c
void scene_play_waits(struct scene *scene);
// scene_fit.c. Chooses the shortest span with which the output stays within the size.
void scene_fit(struct scene *scene, struct scene_prices prices, uint64_t size);
