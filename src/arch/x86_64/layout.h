// One function while its probes are being placed. survey.c finds the sites, windows.c and hops.c make room for them,
// and emit.c writes the result.
//
// Instructions around a site move to a stub. Wherever control can still arrive at a moved instruction's old address
// there is a door: a jump to its copy, or a short jump to such a jump nearby.
#pragma once

#include "arch/code.h"
#include "arch/x86_64/instruction.h"

enum site {
	SITE_NONE,
	SITE_RETURN,
	SITE_SILENT_RETURN,
	SITE_TAIL, // its link says whether the target's exits are seen
	SITE_TAIL_INDIRECT,
	SITE_SWITCH,
	SITE_SYSCALL,
	SITE_DISPATCH, // no event: it sends a table jump to the stubs of cases that have no door
};

enum door {
	DOOR_NONE,
	DOOR_NEAR,
	DOOR_SHORT,
	// These two instructions stay, with a new destination.
	DOOR_BRANCH,
	DOOR_CALL,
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
	uint32_t stub_offset; // within the function's stubs
	uint8_t site, door, entry : 3;
	uint8_t dispatched : 1, pointed : 1;
	union {
		int8_t hop;        // DOOR_SHORT, and DOOR_BRANCH for a short branch: where the long jump is
		uint8_t sp_adjust; // DOOR_CALL: how far the stack has grown since the function's entry
	};
};

// Per instruction.
struct spot {
	uint32_t target;       // the instruction that this one branches to, or NO_INDEX
	uint32_t first_branch; // a list of the branches to this one
	uint32_t next_branch;
	uint8_t site;
	int8_t hop;
	bool reached, pinned, fixed, spare, moved;
	bool pointed;    // a point probe comes before it
	bool dispatched; // a case of a jump table that is too cramped for a door
	bool hops;       // a door with room for a short jump only, or a short branch that goes by way of a long jump
};

struct survey {
	const struct function *function;
	const uint8_t *bytes;
	const struct instruction *instructions;
	struct spot *spots;
	uint32_t count;
	uint32_t entry; // the instruction that the entry probe comes before, or NO_INDEX
	uint8_t entry_probe;
	bool cold, has_entry_points;
	bool checks_stack; // the entry is further in, after instructions that may move too
			   // These are given, not found.
	bool second_try;   // doubtful pins may be dropped
	bool last_resort;  // the entry probe may come after an instruction that can fault
	bool dispatch;     // table jumps may be redirected
};

static inline bool point_is_at(const struct point *point, const struct instruction *instruction)
{
	return point->place == POINT_AT_RETURNS
		       ? instruction->kind == KIND_RETURN
		       : point->place >= POINT_AT_OFFSET && point->offset == instruction->offset;
}

// Fills in `spots`. Returns why the function cannot be patched, or NULL.
const char *survey_function(struct survey *survey, const struct code *code, const struct landmarks *landmarks,
			    struct probe_request request);
// Finds a call in the function's first few instructions that could carry the entry probe.
bool survey_leading_call(const struct survey *survey, uint32_t *index, uint8_t *sp_adjust);
// Sets the stub offsets and sizes.
void layout_measure(struct layout *layout, const struct binary *binary, uint32_t function, const struct code *code);
