// The rows that a compact unwind table is built from, whatever their source.
#pragma once

#include "base/vec.h"
#include "unwind/rows.h"

typedef VEC(struct unwind_row) unwind_row_vec;
