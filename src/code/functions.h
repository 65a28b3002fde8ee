// Merges symbols and unwind entries into one list of disjoint functions.
#pragma once

#include "code/binary.h"

// Finds functions, imports and code pointers. A separate debug file adds names, but is slow to read.
void binary_load_functions(struct binary *binary, bool use_debug_file);
// They must be in order, and lie between those that it has. This sets their reach.
void binary_add_functions(struct binary *binary, const function_vec *added);
