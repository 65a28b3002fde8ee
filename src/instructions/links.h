// Tells the jumps that leave a function from those that stay in it.
#pragma once

#include "instructions/decoder.h"

// Finds the jumps that leave the function.
void links_find(struct decoder *decoder);
// Whether the jump leads straight to a return in the function's cold part.
bool links_jump_returns(const struct decoder *decoder, const struct instruction *jump);
// Adds the target of a jump table's entry to the landmarks, and links the function to it if it lies elsewhere.
void links_add_case(struct decoder *decoder, uint64_t target);
// The slot that the linkage stub at `address` jumps through, or 0.
uint64_t links_slot_of_stub(const struct binary *binary, uint64_t address);
