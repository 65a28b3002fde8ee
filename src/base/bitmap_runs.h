// A bitmap as the lengths of its runs, which is far smaller for one that has a bit for each byte of code.
#pragma once

#include "base/bitmap.h"
#include "base/bytes.h"
#include "base/cursor.h"

void bitmap_write_runs(const struct bitmap *bitmap, byte_vec *bytes);
// Into an empty bitmap of the same size.
void bitmap_read_runs(struct bitmap *bitmap, struct cursor *runs);
