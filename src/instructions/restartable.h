// What decoding must know of a function's restartable sequences.
#pragma once

#include "instructions/decoder.h"

// Appends the abort handlers of the function's restartable sequences, and links it to those that lie elsewhere.
void restartable_add_handlers(struct decoder *decoder, address_vec *roots);
// Refuses the function if this address, which it takes, is an abort handler's that no descriptor in the file has.
void restartable_check_address(struct decoder *decoder, uint64_t address);
