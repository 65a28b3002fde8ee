// All that an index keeps of one stretch, as a walk gathers it. This is the hot loop of indexing.
#pragma once

#include "index/index.h"
#include "index/sketch.h"
#include "index/slowest.h"

// A call that was open as the stretch began.
struct carried_call {
	int64_t id;
	uint32_t node;
};

struct strand_sighting {
	uint64_t task_id;
	uint32_t stack, thread;
};

struct digest {
	struct call_visitor visitor; // digest_init() leaves it alone
	struct stretch stretch;
	int64_t first_id;
	const struct thread_state *thread; // within step_ordinary()
	struct function_totals *rows;      // of the profile
	struct profile *profile;           // split from the whole trace's
	struct sums sums;
	struct sketch sketch;
	struct slowest slowest;
	struct borders borders;
	VEC(struct carried_call) carried;
	VEC(struct strand_sighting) sightings;
	struct map sighting_by_stack;
	bool *has_thread;
	uint64_t counted_calls;

	// Once it is packed:
	struct bars bars;
	struct tile tile;
	struct edges edges;
	bool was_pruned;
};

// The callbacks of a visitor that is the first field of a digest.
struct call_visitor digest_visitor(const struct trace *trace);
// It takes over the profile, and wants no call that `slowest` would not.
void digest_init(struct digest *digest, struct profile *profile, const struct slowest *slowest);
void digest_begin(struct digest *digest, size_t chunk, uint64_t grain_ns);
// Replaces the ids that a part gave to the calls that it began with, as in a visitor's `merge`.
void digest_rename_calls(struct digest *digest, const int64_t *ids);
// Writes its blobs, with at most so many stacks. Any thread may call this.
void digest_pack(struct digest *digest, struct store *store, size_t most_stacks);
// All but the profile.
void digest_deinit(struct digest *digest);
