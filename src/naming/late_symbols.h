// Names for the functions that had none when they were recorded.
#pragma once

#include "naming/namer.h"

// Takes them from the debug file, for the module in hand. Returns how many functions it has named.
uint64_t late_symbols_write(struct namer *namer, int debug_fd);
