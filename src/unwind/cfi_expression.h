// Evaluates the DWARF expressions of rules, which are programs for a small stack machine.
#pragma once

#include "base/cursor.h"
#include "unwind/frame.h"

// `cfa` is pushed first, unless it is NULL, as it is for the CFA's own rule. Returns false if the expression is
// invalid, runs for too long, or needs a register or memory that cannot be read.
bool cfi_evaluate(struct cursor expression, const struct unwind_frame *frame, const struct unwind_memory *memory,
		  const uint64_t *cfa, uint64_t *result);
