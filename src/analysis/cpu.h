// CPU time from samples, and its error. Every error here holds about 19 times in 20.
#pragma once

#include "model/cpu_sample.h"
#include "trace/trace.h"

// A sum of samples.
struct tally {
	uint64_t count, ns;
	unsigned __int128 squares; // of each one's nanoseconds
};

struct cpu_time {
	uint64_t ns, error_ns;
};

// All the samples that passed the filters.
struct cpu_summary {
	struct tally program, weft;
};

// What samples say of one function.
struct function_cpu {
	struct tally own, total;
	struct tally own_outside; // those of `own` that fell in no call of it
	// While a call of it was the innermost: in other functions, and in weft.
	struct tally callees;
	uint64_t weft_ns;
	struct cpu_time best_self, best_total; // for the untraced program, once the profile is finished
};

// What probes say of it: the time for which a call of it was the innermost, asleep or not.
struct probed_time {
	uint64_t ns, error_ns; // without the probes' cost
	uint64_t cost_ns;
};

void tally_add(struct tally *tally, uint64_t ns);
void tally_merge(struct tally *sum, const struct tally *other);
// `period_ns` is what a sample usually stands for.
struct cpu_time tally_time(const struct tally *tally, uint64_t period_ns);

void cpu_summary_add(struct cpu_summary *summary, const struct cpu_sample *sample);
void cpu_summary_merge(struct cpu_summary *sum, const struct cpu_summary *other);
uint64_t cpu_summary_period_ns(const struct cpu_summary *summary, const struct trace *trace);

// Adds the samples, and not the best times.
void function_cpu_merge(struct function_cpu *sum, const struct function_cpu *other);
// The probed time that no sample accounts for, which may be negative. It is 0 for a function that plainly slept, since
// the probes are not believed of that anyway.
int64_t function_cpu_unexplained_ns(const struct function_cpu *cpu, const struct probed_time *probed,
				    uint64_t period_ns);
// Works out the best times. `probed` is NULL unless all its calls were timed. `unexplained_ns` is the sum of the above
// over all functions: so much time was spent off the CPU, in nobody knows which of them.
void function_cpu_conclude(struct function_cpu *cpu, const struct probed_time *probed, uint64_t period_ns,
			   uint64_t unexplained_ns);
