// All that the viewer knows of a trace: the index of its calls, and a second one with its other spans, its tracks and
// the figures that the page opens with. Any thread may read it.
#pragma once

#include "index/index.h"

// A group is a process, a thread, a runtime's task or a coroutine. It goes by the number of its first track.
struct viewer_track {
	uint64_t work_ns; // a group's time on a CPU, roughly
	uint32_t group, process_group;
	uint32_t place; // of a group, from the top of the timeline
	uint32_t title; // a text
	uint32_t tid;
	uint8_t owner, lane;
	bool is_on_path; // it is a group with a part in a critical path
};

struct placed_strand {
	uint32_t stack, track;
};

struct viewer_facts {
	uint64_t first_ns, last_ns; // of the timeline
	uint64_t spans;             // other than calls
	uint32_t head;              // a blob of JSON
};

struct viewer {
	struct trace_index index;
	struct store *store;
	struct viewer_facts facts;
	VEC(struct viewer_track) tracks;
	VEC(struct placed_strand) strands; // in order of stack
	tile_vec tiles;                    // of the other spans, whose strands are tracks
	// As in a scene, the names after the trace's functions are texts.
	byte_vec texts;
	address_vec text_offsets;
	index_vec featured; // the functions of which a page that stands alone has most to say
};

// Takes what the cache has. One that `is_special` has paths that were asked for, and so is never kept there. Call
// viewer_deinit() whatever happens.
struct error *viewer_init(struct viewer *viewer, struct trace *trace, struct filter *filter, bool is_special);
void viewer_deinit(struct viewer *viewer);
// Or else it needs a draft. Its index of calls is a matter apart.
bool viewer_is_ready(const struct viewer *viewer);
// The last step of a draft.
struct error *viewer_seal(struct viewer *viewer);
// Fails if something could not be read from either index.
struct error *viewer_check(const struct viewer *viewer);

// For a stack on which some call has ended.
uint32_t viewer_track_of(const struct viewer *viewer, uint32_t stack);
uint32_t viewer_add_text(struct viewer *viewer, const char *text);
const char *viewer_text(const struct viewer *viewer, uint32_t text);
