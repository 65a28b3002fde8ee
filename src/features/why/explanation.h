// One call, and why it took as long as it did.
#pragma once

#include "features/why/causes.h"
#include "features/why/choice.h"

struct explanation {
	struct found_call call;
	uint64_t usual_ns; // UINT64_MAX if it has nothing to be compared with
	struct piece_range path;
	cause_vec causes;   // none in a tail
	bool usually_waits; // most of the usual calls wait for something too
	bool is_echo;       // its main cause is the delay that held up the call with the id `leader_id`
	int64_t leader_id;
};

typedef VEC(struct explanation) explanation_vec;

// NULL if it has no cause.
static inline const struct piece *explanation_main_piece(const struct paths *paths, const struct explanation *explained)
{
	return explained->causes.count ? &paths->pieces.items[explained->causes.items[0].piece] : NULL;
}
