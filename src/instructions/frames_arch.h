// Unwind rows for code that has no unwind entries, such as musl's, from what its instructions do to the stack.
#pragma once

#include "code/binary.h"
#include "code/unwind_rows.h"

// Appends them in order. A function whose returns do not bear its rows out gets none.
void frame_rows_infer(const struct binary *binary, unwind_row_vec *rows);
