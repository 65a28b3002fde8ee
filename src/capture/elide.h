// Takes short calls out of a chunk's events, and writes their totals instead. The drain's lock is held.
#pragma once

#include "model/live.h"
#include "trace/writer.h"

struct elider;

struct elider *elider_create(struct trace *outline, struct trace_writer *writer, uint64_t min_duration_ns);
void elider_destroy(struct elider *elider);
// Writes what is left of the chunk. Totals follow now and then.
void elider_take(struct elider *elider, const struct column_data columns[COLUMN_COUNT]);
void elider_write_totals(struct elider *elider);
