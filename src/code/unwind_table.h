// Compiles a file's unwind entries, and a language's own frame sizes, into the table that unwind/rows.h walks by.
#pragma once

#include "base/bytes.h"
#include "code/binary.h"
#include "code/unwind_rows.h"

// Appends the table, whose size is a multiple of 8. `inferred` has rows, in order, for the functions that have none of
// their own.
void unwind_table_write(const struct binary *binary, const unwind_row_vec *inferred, byte_vec *out);
