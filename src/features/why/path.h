// The critical path of a stretch of an actor's time. Where the actor waited, the path is that of whoever ended the
// wait, clipped to the wait, and so on.
#pragma once

#include "features/why/wakes.h"

// One wait in the chain that leads to a piece.
struct hop {
	uint32_t before; // the hop of whoever waited for this actor, or NO_INDEX
	uint32_t actor;
	const struct spell *spell;
	const char *channel; // or NULL
};

// What more there is to say of a piece than its state.
enum remark {
	REMARK_NONE,
	REMARK_RIVAL, // the actor had the core or the thread that its hop's actor was ready for
	REMARK_ASSIST,
	REMARK_WORLD_STOPPED,
	REMARK_HOLDS_UP_STOP,
	REMARK_GC_WORKER,
	REMARK_STARTING,
	REMARK_NOT_RECORDED,
	REMARK_BEFORE_TRACE,
	REMARK_WEFT,
	REMARK_UNCHECKED,
	REMARK_CIRCLE,
	REMARK_COUNT,
};

struct piece {
	uint64_t start_ns, end_ns;
	uint32_t actor;
	uint32_t stack;            // where its spell has one; or else 0, until activity.h has found it
	uint32_t hop;              // or NO_INDEX
	const struct spell *spell; // or NULL
	uint8_t state, remark;
};

// Holds any number of paths. A zeroed one is empty.
struct paths {
	VEC(struct piece) pieces;
	VEC(struct hop) hops;
};

struct piece_range {
	size_t first, end;
};

// Its pieces are in order of time, and leave no gap.
struct piece_range paths_add(struct paths *paths, const struct history *history, uint32_t actor, uint64_t from_ns,
			     uint64_t to_ns);
// The paths stop growing once they have this many pieces, and are then of no use.
#define MOST_PIECES (20 * 1000 * 1000)
void paths_deinit(struct paths *paths);
