// Reads the stretches between checkpoints side by side, with exactly the result of reading them in turn.
//
// A part is a walk that starts at a checkpoint. It knows which calls are open there, but not since when, so it only
// notes what happens to those. Once the whole walk has come to that checkpoint, the notes are played back on its calls,
// and it takes over the part's state. If the two disagree about the checkpoint, the whole walk reads that stretch
// itself.
#pragma once

#include "model/state.h"

bool parts_are_possible(const struct walk *walk);
// The walk is at the start of its trace.
void parts_walk(struct walk *walk);
