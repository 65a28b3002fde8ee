// The rows that the exports for databases have: one for each call, sample and instant.
#pragma once

#include "model/calls.h"
#include "present/fields.h"

// Every type of row has the same fields, so all are read from a call. Only its place is set for a sample.
struct export_row {
	const char *type, *name, *module, *process; // these last as long as the walk
	const struct call *call;
	uint64_t start_ns;
	bool is_call, is_instant, is_inlined;
	bool has_fields;                 // or else it has no arguments and no results
	const struct cpu_sample *sample; // or NULL
};

struct row_sink {
	// Returns false to end the walk.
	bool (*add)(struct row_sink *sink, const struct export_row *row);
	// Optional. It comes while the rows' texts are still good.
	void (*finish)(struct row_sink *sink);
};

struct walk_summary rows_walk(struct trace *trace, struct filter *filter, struct row_sink *sink);
struct fields row_arguments(const struct trace *trace, const struct export_row *row);
struct fields row_results(const struct trace *trace, const struct export_row *row);
// All are strings, so that a column has one type. NULL if it is unknown. The caller frees it.
char *row_field_text(const struct fields *fields, size_t index);
// Replaces the list by a sample's functions, innermost first.
void row_list_stack(const struct trace *trace, const struct export_row *row, index_vec *functions);
