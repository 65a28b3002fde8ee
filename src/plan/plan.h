// Turns a binary and a choice of functions into stubs and patches. It touches no process, and one plan serves every
// process that loads the file. One thread at a time may use a set of plans.
#pragma once

#include "arch/code.h"

struct function_plan {
	struct code code;
	struct layout layout;
	point_vec *points;   // or NULL
	const char *problem; // why it could not be given the probes that it should have
	char *shown_name;    // the alias that the user asked for, or NULL
	uint8_t exits;       // enum exit_mode
	bool selected, fragment;
	bool wanted, decoded;
	bool stale;       // its layout does not match what is asked of it
	bool blind;       // control can leave it without an event
	bool generous;    // a neighbour needs spare bytes from it
	bool asked;       // its neighbours have been made generous
	bool borrowed;    // its layout uses a neighbour's spare bytes
	bool points_lost; // there was no room for them
};

struct ifunc_name {
	uint32_t function, symbol;
};

struct exported_name {
	uint64_t name_hash;
	uint32_t symbol;
};

struct go_plan;
struct goroutine_choice;

struct plan {
	const struct binary *binary;
	struct function_plan *functions; // one for each of the binary's
	struct landmarks landmarks;
	struct spare_bytes spare;
	struct bitmap decoded;
	uint32_t decoded_count, scanned_count;
	uint32_t loader_hook; // a function, or NO_INDEX
	index_vec undecoded;
	VEC(struct ifunc_name) ifunc_names; // by function
	VEC(struct exported_name) exports;  // by hash
	bool indexed, has_vital_hooks;
	char *hazard;            // why no process that loads this file can be traced, or NULL
	const char *untraceable; // why none of its functions can be, or NULL
	struct go_plan *go;      // NULL without Go code
	byte_vec unwind_table;   // empty unless stacks are wanted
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
// Leaves a function alone, for a reason that the file does not show.
void plan_exclude(struct plan *plan, uint32_t function, const char *reason);
// Places the probes of a process's modules. They are solved together, since tail calls cross between them.
void plan_solve(const struct plan_member *members, size_t count);

// After solving.
bool plan_traces(const struct plan *plan, uint32_t function);
// The indexes of the functions whose exits will be seen after a tail call to them.
void plan_coverage(const struct plan *plan, struct bitmap *coverage);

// Names an ifunc's implementations after it. Call before asking for names.
void plan_name_ifuncs(struct plan *plan);
// Appends the function's raw names, the one to show first.
void plan_function_names(const struct plan *plan, uint32_t function, string_vec *names);

// What one load of a module needs written to its process.
struct image {
	uint8_t *stubs;
	uint64_t size;

	patch_vec patches;
};

// 0 if the module needs no probes.
uint64_t image_size(const struct plan *plan, enum probe_style style);
// The offsets of what follows the stubs, or 0.
void image_find_tables(const struct plan *plan, enum probe_style style, uint32_t *unwind_table, uint32_t *go_tables);
// `address` is the stub area's, less the load bias. Function n's events carry the id `first_id + n`.
void image_init(struct image *image, const struct plan *plan, enum probe_style style, uint64_t address,
		uint32_t first_id);
void image_deinit(struct image *image);
