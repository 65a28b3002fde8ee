// Turns a binary and a choice of functions into stubs and patches. It touches no process, and one plan serves every
// process that loads the file. One thread at a time may use a set of plans.
#pragma once

#include "arch/code.h"
#include "base/arena.h"
#include "base/map.h"
#include "features/values/shapes.h"
#include "features/values/signature.h"

// There may be millions, so the rest of what is known lies in the plan's arenas.
struct function_plan {
	uint32_t code, layout; // in `store`, or 0
	uint32_t instructions; // in `transient`, or 0
	uint32_t problem : 8;  // why it could not be given the probes that it should have: a reason's number, or 0
	uint32_t exits : 2;    // enum exit_mode
	uint32_t mode : 2;     // enum probe_mode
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
	uint32_t uses_thread_register : 1, has_indirect_tail : 1, unused : 1;
};

// What few functions have.
struct function_extras {
	point_vec points;
	char *shown_name;    // the alias that the user asked for, or NULL
	uint64_t trigger_ns; // a longer call asks for a snapshot; or 0
	shape_vec arguments, results;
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

struct go_plan;
struct goroutine_choice;

struct plan {
	const struct binary *binary;
	struct function_plan *functions; // one for each of the binary's
	struct arena store, transient;
	char *reasons[MAX_REASONS];
	pthread_mutex_t lock; // for those and the extras
	struct map extras_by_function;
	VEC(struct function_extras *) extras;
	struct landmarks landmarks;
	struct spare_bytes spare;
	struct bitmap decoded;
	struct workspace *workspaces[MAX_WORKERS];
	uint32_t decoded_count, scanned_count;
	uint64_t stub_size, run_count;
	uint32_t loader_hook; // a function, or NO_INDEX
	uint8_t purpose;
	index_vec undecoded;
	index_vec revised;                  // the functions whose probes plan_demote() has changed, in that order
	VEC(struct ifunc_name) ifunc_names; // by function
	VEC(struct exported_name) exports;  // by hash
	bool indexed, has_vital_hooks, ifuncs_are_bare;
	bool settled;            // nothing new has been asked of it since it was solved
	char *hazard;            // why no process that loads this file can be traced, or NULL
	const char *untraceable; // why none of its functions can be, or NULL
	struct go_plan *go;      // NULL without Go code
	byte_vec unwind_table;   // empty unless stacks are wanted
	address_vec semaphores;  // of the static probes that it has points for
	struct enumerations enumerations;
	string_vec notices;

	uint32_t point_changes;
	progress_callback *progress; // or NULL
};

// A module as one process has it.
struct plan_member {
	struct plan *plan;
	// NULL while the module's code has not run, and can still take more probes. Else from plan_coverage().
	const struct bitmap *coverage;
};

// The binary must outlive the plan. It may gain fragments. `choice` may be NULL.
struct plan *plan_create(struct binary *binary, struct goroutine_choice *choice);
void plan_destroy(struct plan *plan);
// Asks for a function's calls to be recorded.
void plan_select(struct plan *plan, uint32_t function);
// Without a `vital` point, the module's other probes would be unsafe or misleading.
void plan_add_point(struct plan *plan, uint32_t function, struct point point, bool vital);
// After one of its points has been changed.
void plan_note_new_points(struct plan *plan, uint32_t function);
// Takes over the text. Only the first few are kept.
void plan_notice(struct plan *plan, char *text);
// Leaves a function alone, for a reason that the file does not show.
void plan_exclude(struct plan *plan, uint32_t function, const char *reason);
// Places the probes of a process's modules. They are solved together, since tail calls cross between them.
void plan_solve(const struct plan_member *members, size_t count);

// After solving.
bool plan_traces(const struct plan *plan, uint32_t function);
// The indexes of the functions whose exits will be seen after a tail call to them.
void plan_coverage(const struct plan *plan, struct bitmap *coverage);
// Makes a traced function's probes do less, within the same layout. Call plan_review_exits() after a batch of these.
void plan_demote(struct plan *plan, uint32_t function, enum probe_mode mode);
// Silent exits cost something at every call, and nothing counts that. So once functions are unpatched, this takes them
// from what those tail-call, and from the implementations of ifuncs. Cold parts follow their functions.
void plan_drop_hot_exits(const struct plan_member *members, size_t count);
// Works out again which tail calls lead to an exit that is seen.
void plan_review_exits(const struct plan_member *members, size_t count);

// Names an ifunc's implementations after it. Call before asking for names.
void plan_name_ifuncs(struct plan *plan);
// Appends the function's raw names, the one to show first.
void plan_function_names(const struct plan *plan, uint32_t function, string_vec *names);
// Unless it has been given one already.
void plan_show_name(struct plan *plan, uint32_t function, const char *name);
