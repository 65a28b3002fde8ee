// A trace's index, with which a reader's cost follows what it shows and not the trace's size.
//
// It divides the trace into stretches at its checkpoints. A stretch owns the calls that end in it. The index sums those
// up in several ways, and has a bookmark from which to read just that stretch again. Any thread may use an index.
#pragma once

#include "index/borders.h"
#include "index/pyramid.h"
#include "index/sums.h"
#include "index/tallies.h"
#include "model/state.h"

// The slowest calls of so many functions share a blob.
#define FUNCTIONS_PER_BLOB 256

// Each range is empty, with its first time above its last, if there is no such thing.
struct stretch {
	size_t first_chunk, end_chunk;
	uint64_t begin_ns;          // no event of an earlier stretch is later
	uint64_t first_ns, last_ns; // of its calls, but for the beginnings of those that it carries on
	uint64_t first_carried_ns;  // of those beginnings
	uint64_t first_sample_ns, last_sample_ns;
	int64_t least_carried_id;
	uint32_t bookmark, borders, tallies, sums; // blobs
};

// Who made the calls on one stack.
struct strand {
	uint64_t task_id;  // of a runtime's task, or 0
	uint64_t outer_ns; // the time of its outermost calls
	uint32_t stack;    // a snapshot's may be few and large
	uint32_t thread;   // one that ran it
};

struct index_facts {
	struct walk_summary summary;
	uint64_t timed_calls;                   // that pass the filters
	uint64_t counted_calls;                 // that do, and are known only as totals
	uint64_t first_ns;                      // when the first call began; UINT64_MAX if none did
	bool has_all_stacks;                    // none has given way in the sums
	uint32_t profile, sums, edges, strands; // blobs; the last is in order of stack
};

struct trace_index {
	struct trace *trace;
	struct filter *filter;
	struct store *store;
	struct index_facts facts;
	VEC(struct stretch) stretches;
	tile_vec tiles;          // the leaves are the stretches
	index_vec slowest_blobs; // each a call_list in order of function, with each one's slowest first
};

// Finds the trace's index in the cache, if it is there. Call index_deinit() whatever happens.
struct error *index_init(struct trace_index *index, struct trace *trace, struct filter *filter);
void index_deinit(struct trace_index *index);
// Or else it must be built, before any of the rest is called.
bool index_is_ready(const struct trace_index *index);
// The last step of that.
struct error *index_seal(struct trace_index *index);

// The stretch in which a call with this id began, or the first if it began before that; and the one that has the events
// at that time.
size_t index_stretch_of_id(const struct trace_index *index, int64_t id);
size_t index_stretch_at(const struct trace_index *index, uint64_t time_ns);
void index_read_borders(const struct trace_index *index, size_t stretch, struct borders *borders);
void index_read_profile(const struct trace_index *index, struct profile *profile);
// As profile_init() for all threads, which it spares if the cache has the trace's index.
void index_find_profile(struct trace *trace, struct filter *filter, struct profile *profile);
void index_read_sums(const struct trace_index *index, struct sums *sums);
// Replaces the list by the slowest calls of the functions that share a blob with this one.
void index_read_slowest(const struct trace_index *index, uint32_t function, struct call_list *list);

// Tells the visitor of the calls that end in the stretch, and of its samples, as a walk over the whole trace would.
void index_replay(const struct trace_index *index, size_t stretch, struct call_visitor *visitor);
// The same up to a time in the stretch. The caller then ends the open calls there, with walk_finish().
void index_replay_until(const struct trace_index *index, size_t stretch, uint64_t to_ns, struct call_visitor *visitor,
			struct walk *walk);

typedef void call_callback(void *context, const struct call *call);
// A replay that gives only the calls of the flagged functions, with their depths and payloads. NULL flags all.
void index_visit_calls(const struct trace_index *index, size_t stretch, const bool *functions, call_callback *visit,
		       void *context);
