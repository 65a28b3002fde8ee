// CPU time by line and by instruction, for chosen functions.
#pragma once

#include "analysis/cpu.h"
#include "model/visitor.h"

struct line_totals {
	struct source_line where;
	struct tally own;     // in the line's own code, with whatever was inlined there
	struct tally inlined; // that part of `own`
	struct tally total;   // with all that it called
};

struct instruction_totals {
	uint32_t function; // that it is counted for
	uint32_t place;    // the trace's, whose function holds the code
	struct source_line where;
	struct tally own;
};

struct annotation {
	struct call_visitor visitor;
	struct trace *trace;
	const bool *wanted; // by function; or NULL for all

	// Once the walk is over, each is by function, and then the hottest first.
	VEC(struct line_totals) lines; // those without a line have none of their `where` but the function
	VEC(struct instruction_totals) instructions;
	struct tally own, total; // of all the wanted functions together
	uint64_t period_ns;
	struct walk_summary summary;

	struct cpu_summary cpu;
	struct map line_by_key, instruction_by_key;
	address_vec marks; // for each line, the number of the last sample that it was in
};

// Returns the visitor that fills it in.
struct call_visitor *annotation_begin(struct annotation *annotation, struct trace *trace, const bool *wanted);
void annotation_deinit(struct annotation *annotation);
// For lines of any functions: the hotter first.
int compare_line_heat(const void *left, const void *right);
