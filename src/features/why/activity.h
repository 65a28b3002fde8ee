// Where actors were during the pieces of paths that have no stack of their own, by their traced calls and by samples.
#pragma once

#include "features/why/path.h"

struct share {
	uint64_t ns;
	uint32_t stack;
	bool is_fault; // samples found the kernel handling a page fault there
};

typedef VEC(struct share) share_vec;

struct activity;

// Reads those parts of the trace again. It adds to the history's stacks.
struct activity *activity_read(struct history *history, const struct paths *paths);
void activity_destroy(struct activity *activity);
// Replaces the list by shares that add up to the piece's duration.
void activity_list(const struct activity *activity, const struct piece *piece, share_vec *shares);
// Gives each of those pieces the deepest stack that had most of its time. The activity is of no use afterwards.
void activity_sum_up(const struct activity *activity, struct paths *paths);
