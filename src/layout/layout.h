// Where a function's probes go. survey.c finds the sites, windows.c and hops.c make room for them, place.c drives
// those, and the machine writes the result.
//
// Instructions around a site move to a stub. Wherever control can still arrive at a moved instruction's old address
// there is a detour: a jump to its copy, or a short jump to such a jump nearby. The second is said to hop.
#pragma once

#include "instructions/code.h"
#include "layout/point.h"

// How far a branch can reach without being found by code_scan_references().
#define SHORT_BRANCH_REACH (MACHINE_SHORT_REACH_BACK + MACHINE_SHORT_JUMP_SIZE)

enum exit_mode {
	EXITS_UNPROBED,
	EXITS_IGNORED, // the same, for a function whose entry is probed
	EXITS_SILENT,  // recorded only to end a traced function's tail call
	EXITS_RECORDED,
};

enum hook_mode {
	HOOKS_VITAL,
	HOOKS_ALL,
};

struct probe_request {
	const point_vec *points; // or NULL
	bool entry;
	bool quick_count; // the entry counts in place, which is faster and larger
	bool cold;        // it is part of another function
	bool loader;      // the loader calls this function when its list of libraries changes
	bool generous;    // free some bytes at each end, for neighbours to borrow
	uint8_t exits, hooks;
};

enum site {
	SITE_NONE,
	SITE_RETURN,
	SITE_SILENT_RETURN,
	SITE_TAIL, // its link says whether the target's exits are seen
	SITE_TAIL_INDIRECT,
	SITE_SWITCH,
	SITE_SYSCALL,
	SITE_DISPATCH, // no event: it sends a table jump to the stubs of cases that have no detour
};

enum detour {
	DETOUR_NONE,
	DETOUR_NEAR,
	DETOUR_SHORT,
	// These two instructions stay, with a new destination.
	DETOUR_BRANCH,
	DETOUR_CALL,
};

enum entry_probe {
	ENTRY_NONE,
	ENTRY_TRACE,
	ENTRY_LOADER,
	ENTRY_POINTS, // only those
	ENTRY_COUNT,
};

struct move {
	struct instruction instruction;
	uint32_t stub_offset;                // within the function's stubs
	uint8_t site, detour;                // enum site, enum detour
	uint8_t entry : 3;                   // enum entry_probe
	uint8_t dispatched : 1, pointed : 1; // as in struct instruction_state
	union {
		int8_t hop;        // DETOUR_SHORT, and DETOUR_BRANCH for a short branch: where the long jump is
		uint8_t sp_adjust; // DETOUR_CALL: how far the stack has grown since the function's entry
	};
};

// Which instructions move to stubs, and how control reaches them. It holds no addresses, so it serves every process.
struct layout {
	struct move *moves;
	const point_vec *points;
	uint32_t move_count, stub_size, run_count;
	uint32_t entry_size; // of the probes at the entry
};

// Bytes that earlier layouts left unused and that a neighbour may borrow.
struct spare_bytes {
	struct bitmap free;
	bool may_borrow; // only while one thread plans at a time
};

static inline bool point_is_at(const struct point *point, const struct instruction *instruction)
{
	if (point->place == POINT_AT_RETURNS)
		return instruction->kind == KIND_RETURN;
	return point->place != POINT_AT_ENTRY && point->offset == instruction->offset;
}
