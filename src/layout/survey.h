// Works out which instructions run, which cannot move, and which need a probe.
#pragma once

#include "code/binary.h"
#include "layout/layout.h"

// What is known of one instruction while probes are placed.
struct instruction_state {
	uint32_t target;       // the instruction that this one branches to, or NO_INDEX
	uint32_t first_branch; // a list of the branches to this one
	uint32_t next_branch;
	uint8_t site;
	int8_t hop;
	bool reached;
	bool pinned; // control may arrive at its address from somewhere that cannot be changed
	bool fixed;  // it cannot move
	bool spare;  // it is padding that never runs
	bool moved;
	bool pointed;    // a point comes before it
	bool dispatched; // a case of a jump table that is too cramped for a detour
	bool hops;       // a detour with room for a short jump only, or a short branch that goes by way of a long jump
};

struct survey {
	// These are given.
	const struct function *function;
	const uint8_t *bytes;
	const struct instruction *instructions;
	struct instruction_state *states; // one for each
	uint32_t count;
	bool second_try;  // doubtful pins may be dropped
	bool last_resort; // the entry probe may come after an instruction that can fault
	bool dispatch;    // table jumps may be redirected

	// These are found.
	uint32_t entry; // the instruction that the entry probe comes before, or NO_INDEX
	uint8_t entry_probe;
	bool cold, has_entry_points;
	bool checks_stack; // the entry is further in, after instructions that may move too
};

// Fills in `states`. Returns why the function cannot be patched, or NULL.
const char *survey_function(struct survey *survey, const struct code *code, const struct landmarks *landmarks,
			    struct probe_request request);
// Finds a call in the function's first few instructions that could carry the entry probe.
bool survey_leading_call(const struct survey *survey, uint32_t *index, uint8_t *sp_adjust);
