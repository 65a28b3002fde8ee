// Writes every stack of a walk as bytes, and makes a new walk go on from them.
#pragma once

#include "model/state.h"

// `starts` gets when each open call began, unless it is NULL.
void checkpoint_save(const struct walk *walk, byte_vec *out, byte_vec *starts);
// Starts a walk that has had no event from a checkpoint of its trace. Returns false if that is damaged.
bool checkpoint_load(struct walk *walk, const struct checkpoint_place *place);
// Drops the fractions of time that a checkpoint does not hold, so that what follows reads the same from any start.
void checkpoint_pass(struct walk *walk);
