// Accounts for the code that neither a function's symbol nor an unwind entry covers.
#pragma once

#include "code/binary.h"

// Adds a function wherever a call certainly begins in such code, and makes the rest of it uncharted functions.
// `hook_candidates` is from code_scan_hooks().
void chart_gaps(struct binary *binary, const address_vec *hook_candidates);
