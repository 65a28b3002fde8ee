// Chooses which instructions move, so that every detour has room for its jump. Indexes are instructions'.
//
// Each site starts with its own instruction moved. A detour that is too small is fixed by moving a neighbour too, or by
// moving the short branches that lead to it, which may open further detours. A bounded search backtracks over those
// choices. Failing that, detours and short branches may hop.
#pragma once

#include "layout/survey.h"

struct windows {
	struct survey survey;
	index_vec moved; // in the order of moving, for undoing
	unsigned steps;  // that the search has left
	bool may_hop;
	uint32_t leading_call; // the call that carries the entry probe, or NO_INDEX
	uint8_t sp_adjust;     // how far the stack has grown by then
};

// Makes room for the entry probe and at every site. Returns why that cannot be done, or NULL.
const char *windows_open(struct windows *windows, bool *any_hops);

// Returns false if the instruction cannot move.
bool windows_move(struct windows *windows, uint32_t index);
// Takes moves back until `count` are left.
void windows_undo_to(struct windows *windows, size_t count);
// Makes further moves, at most `depth` remedies deep, until every detour opened since move `first` has room.
bool windows_settle(struct windows *windows, size_t first, unsigned depth);

// What the moves so far make of an instruction.
bool windows_adjoins_next(const struct survey *survey, uint32_t index);
bool windows_is_stuck(const struct survey *survey, uint32_t branch);
bool windows_needs_detour(const struct survey *survey, uint32_t index);
enum detour windows_detour(const struct survey *survey, uint32_t index);
