// A plan turns a binary and a choice of functions into stubs and patches. It touches no process, and one plan serves
// every process that loads the file. One thread at a time may use a set of plans.
//
// create.h makes one, selection.h and requests.h say what is wanted of it, solve.h places its probes, and image.h
// writes them.
#pragma once

#include "base/arena.h"
#include "base/cache.h"
#include "base/feature.h"
#include "base/map.h"
#include "base/parallel.h"
#include "code/binary.h"
#include "instructions/flow.h"
#include "layout/arch.h"
#include "layout/place.h"

// There may be millions, so the rest of what is known lies in the plan's arenas.
struct function_plan {
	uint32_t code, layout; // in `store`, or 0
	uint32_t instructions; // in `transient`, or 0
	uint32_t problem : 8;  // why it could not be given the probes that it should have: a reason's number, or 0
	uint32_t exits : 2;    // enum exit_mode
	uint32_t selected : 1, fragment : 1, wanted : 1;
	uint32_t root : 1; // calls are recorded only within such a one
	uint32_t has_links : 1, has_hooks : 1, has_vital_hooks : 1, has_points : 1;
	uint32_t excluded : 1;     // not even hooks may be placed
	uint32_t stale : 1;        // its layout does not match what is asked of it
	uint32_t blind : 1;        // control can leave it without an event
	uint32_t shares_exits : 1; // they end another function's calls too
	uint32_t generous : 1;     // a neighbour needs spare bytes from it
	uint32_t asked : 1;        // its neighbours have been made generous
	uint32_t borrowed : 1;     // its layout uses a neighbour's spare bytes
	uint32_t near_loan : 1;    // it may have lent some
	uint32_t points_lost : 1;  // there was no room for them
	uint32_t filtered : 1;     // some of its calls write no event
	uint32_t is_tiny : 1;      // it is too short for the clock to resolve, whatever it is given
	uint32_t uses_thread_register : 1, has_indirect_tail : 1, has_syscall : 1;
};

// What few functions have.
struct function_extras {
	point_vec points;
	char *shown_name;             // the alias that the user asked for, or NULL
	uint64_t trigger_ns;          // a longer call asks for a snapshot; or 0
	bool kept;                    // a budget never demotes it
	void *features[MAX_FEATURES]; // each belongs to that feature's state in the plan
};

struct ifunc_name {
	uint32_t function, symbol;
};

struct exported_name {
	uint64_t name_hash;
	uint32_t symbol;
};

enum plan_purpose {
	PLAN_TO_TIME,
	PLAN_TO_DEMOTE, // every tail call gets a probe, since its target may lose its own
	PLAN_TO_COUNT,
};

// Told how far a long step has come, and at its end with `done` equal to `total`.
typedef void progress_callback(const char *step, const char *module, uint64_t done, uint64_t total);

#define MAX_REASONS 256
#define REASON_NEEDS_SPARE_BYTES 1

// What is known of single functions. store.c owns it.
struct plan_store {
	struct arena kept, transient;
	byte_vec packed_bitmaps; // in place of the plan's bitmaps, until one is needed
	atomic_bool is_packed;
	pthread_mutex_t lock; // for the reasons and the extras
	char *reasons[MAX_REASONS];
	struct map extras_by_function;
	VEC(struct function_extras *) extras;
	struct flow_workspace *flow_workspaces[MAX_WORKERS];
	struct layout_workspace *layout_workspaces[MAX_WORKERS];
};

// How much of the module has been decoded. decode.c owns it.
struct plan_decoding {
	index_vec queue;
	struct bitmap bytes;
	uint32_t count;         // of functions
	uint32_t scanned_count; // what that was when the rest of the code was last scanned for references to them
};

// The module's exported symbols, by hash. targets.c makes it when it is first needed.
struct plan_exports {
	VEC(struct exported_name) names;
	bool is_built;
};

struct selection;

struct plan {
	const struct binary *binary;
	struct function_plan *functions; // one for each of the binary's
	uint8_t purpose;                 // enum plan_purpose
	progress_callback *progress;     // or NULL

	struct plan_store store;
	struct plan_decoding decoding;
	struct plan_exports exports;
	VEC(struct ifunc_name) ifunc_names; // by function
	struct landmarks landmarks;
	struct spare_bytes spare;

	uint32_t loader_hook; // a function, or NO_INDEX
	uint32_t point_changes;
	bool has_vital_hooks, has_vital_points;
	bool is_solved;               // with some process's other modules, at least once
	bool settled;                 // nothing new has been asked of it since it was solved
	uint32_t revision;            // how often it has been laid out
	struct cache_key fingerprint; // of how it was last solved, or zeroes. repeats.c owns it

	// What goes into its stub area.
	uint64_t stub_size, run_count;
	byte_vec unwind_table; // empty unless stacks are wanted
	byte_vec feature_tables[MAX_FEATURES];

	// What the user is told.
	char *hazard;            // why no process that loads this file can be traced, or NULL
	const char *untraceable; // why none of its functions can be, or NULL
	string_vec notices;
	uint32_t limited_notices; // how many plan_notice_limited() was given

	void *features[MAX_FEATURES]; // each feature's state, or NULL
};

// A module as one process has it.
struct plan_member {
	struct plan *plan;
	// NULL while the module's code has not run, and can still take more probes. Else from plan_coverage().
	const struct bitmap *coverage;
};
