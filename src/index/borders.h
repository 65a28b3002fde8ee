// How one stretch of a trace is tied to the others.
#pragma once

#include "index/call_list.h"

// A zeroed one is empty.
struct borders {
	struct call_list carried; // the calls that end in it, and began earlier
	VEC(int64_t) parent_ids;  // of the calls that began earlier and may have callees that end in it
	index_vec threads;        // on which its calls may end
};

void borders_deinit(struct borders *borders);
void borders_encode(const struct borders *borders, byte_vec *out);
// Replaces what was there.
void borders_decode(struct borders *borders, struct cursor in);
