#pragma once

#include "code/binary.h"

// Takes a binary's call frame information through the search table, every row and a step by each.
void fuzz_cfi(const struct binary *binary);
