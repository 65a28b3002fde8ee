// The report's text for a trace with samples, which leads with CPU time; and what it says of samples in any format.
#pragma once

#include "analysis/profile.h"
#include "cli/reading.h"

// With the columns of a thread first, if the profile is by thread.
void cpu_report_begin(struct table *table, const struct profile *profile);
// The cells after those. `whole_ns` is what shares are of.
void cpu_report_add_cells(struct table *table, const struct reading *reading, const struct profile *profile,
			  const struct function_totals *totals, uint64_t whole_ns);
// What the marks in that table mean.
void cpu_report_print_legend(const struct profile *profile);
// A line in text, and fields of the result in JSON.
void cpu_report_summarize(struct reading *reading, const struct cpu_summary *summary);
