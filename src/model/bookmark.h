// A bookmark is the whole state of a walk between two chunks. Unlike a checkpoint it knows all about the open calls, so
// a walk that goes on from one sees exactly what the first did. Only the build that wrote it can read it.
#pragma once

#include "model/state.h"

void bookmark_save(const struct walk *walk, byte_vec *out);
// The walk has the first one's trace and filter, and has had no event. Its visitor is told of the open calls.
void bookmark_restore(struct walk *walk, struct cursor in);
