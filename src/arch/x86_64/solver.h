// The search for a layout, which windows.c and hops.c share. Indexes are instructions'.
#pragma once

#include "arch/x86_64/layout.h"

struct solver {
	struct survey survey;
	index_vec moved; // in the order of moving, for undoing
	unsigned steps;
	bool may_hop;
	uint32_t leading_call;
	uint8_t sp_adjust;
	struct spare_bytes *spare;
	uint8_t *free; // for each byte of the function, while hops are placed
	address_vec borrowed;
	struct workspace *workspace;
};

bool solver_adjoins_next(const struct survey *survey, uint32_t index);
bool solver_is_stuck(const struct survey *survey, uint32_t branch);
bool solver_is_door(const struct survey *survey, uint32_t index);
uint32_t solver_room(const struct survey *survey, uint32_t index, uint32_t *limit);
enum door solver_door(const struct survey *survey, uint32_t index);
// Returns false if the instruction cannot move.
bool solver_move(struct solver *solver, uint32_t index);
// Takes moves back until `count` are left.
void solver_undo_to(struct solver *solver, size_t count);
// Makes further moves, at most `depth` remedies deep, until every door opened since move `first` has room.
bool solver_settle(struct solver *solver, size_t first, unsigned depth);

// Returns false if some hop has nowhere to go.
bool hops_place(struct solver *solver, bool any_hops, bool generous);
// Tells the neighbours which bytes are taken, and which are left.
void hops_publish_spare_bytes(const struct solver *solver);
