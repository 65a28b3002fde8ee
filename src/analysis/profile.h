// Totals for each function, or each function in each thread.
#pragma once

#include "analysis/cpu.h"
#include "base/histogram.h"
#include "base/map.h"
#include "model/calls.h"

struct function_totals {
	uint64_t total_ns, self_ns, parked_ns, off_cpu_ns, min_ns, max_ns;
	uint64_t elapsed_ns, max_elapsed_ns; // as `total_ns` and `max_ns`, with weft's cost left in
	uint64_t events, self_events;
	uint64_t slowest_end_ns; // when the call of `max_ns` ended, unless that is known only from totals
	int64_t slowest_id;
	struct histogram durations;
	struct function_cpu *cpu; // NULL unless the trace has samples
	uint64_t outcomes[OUTCOME_COUNT];
	uint64_t counted;           // calls that were not timed, and are in none of the other figures
	uint64_t cut, whole_max_ns; // calls that began before the snapshot; the longest of those in all, or 0
	uint32_t function, thread;  // NO_INDEX for all threads
	bool inherited;             // some of its time is from calls that a forked child did not make
};

struct profile {
	struct call_visitor visitor;
	VEC(struct function_totals) rows;
	struct map row_by_key;
	const struct trace *trace;
	bool by_thread;
	bool has_estimates; // the trace's estimates of calls hold for what passes the filters
	struct cpu_summary cpu;
	uint64_t raw_cost_ps; // to put back for each event of an EVENT_TOTALS
	struct walk_summary summary;
};

// Returns the visitor that fills it in. `filter` is that of its walk.
struct call_visitor *profile_begin(struct profile *profile, const struct trace *trace, const struct filter *filter,
				   bool by_thread);
// The same, with a walk of its own.
void profile_init(struct profile *profile, struct trace *trace, struct filter *filter, bool by_thread);
void profile_deinit(struct profile *profile);
// Returns false if there is no estimate, or the filters hide calls that it covers. The error of an inlined function's
// is not known, and is UINT64_MAX.
bool profile_estimate_calls(const struct profile *profile, const struct function_totals *totals,
			    struct trace_estimate *estimate);
// The sum of all functions' own CPU time.
uint64_t profile_cpu_ns(const struct profile *profile);

void totals_deinit(struct function_totals *totals);
// Whether only samples saw the function.
bool totals_are_only_sampled(const struct function_totals *totals);
// Whether every call that passes the filters was timed or counted.
bool profile_count_is_whole(const struct profile *profile, const struct function_totals *totals);
uint64_t totals_calls(const struct function_totals *totals);
// Within 1/64 of the true value. There must be a call.
uint64_t totals_percentile_ns(const struct function_totals *totals, unsigned percent);
void totals_add(struct function_totals *sum, const struct function_totals *row);
// Appends what follows an EVENT_TOTALS.
void totals_encode(const struct function_totals *totals, byte_vec *more);

ALWAYS_INLINE void totals_add_call(struct function_totals *totals, const struct call *call)
{
	if (!call->recursive) {
		totals->total_ns += call->duration_ns;
		totals->elapsed_ns += call->elapsed_ns;
		totals->events += call->events;
		if (UNLIKELY(call->parked_ns | call->off_cpu_ns)) {
			totals->parked_ns += call->parked_ns;
			totals->off_cpu_ns += call->off_cpu_ns;
		}
	}
	totals->self_ns += call->self_ns;
	totals->self_events += call->self_events;
	if (UNLIKELY(call->inherited)) {
		totals->inherited = true;
		return;
	}
	totals->outcomes[call->outcome]++;
	if (UNLIKELY(call->duration_ns < totals->min_ns))
		totals->min_ns = call->duration_ns;
	if (UNLIKELY(call->duration_ns >= totals->max_ns)) {
		totals->max_ns = call->duration_ns;
		totals->slowest_end_ns = call->time_ns;
		totals->slowest_id = call->id;
	}
	if (UNLIKELY(call->elapsed_ns > totals->max_elapsed_ns))
		totals->max_elapsed_ns = call->elapsed_ns;
	histogram_add(&totals->durations, call->duration_ns, 1);
}

// The same for a call that returned, with only the figures that totals_encode() writes.
ALWAYS_INLINE void totals_add_encodable(struct function_totals *totals, const struct call *call)
{
	if (!call->recursive) {
		totals->total_ns += call->duration_ns;
		totals->events += call->events;
	}
	totals->self_ns += call->self_ns;
	totals->self_events += call->self_events;
	totals->outcomes[OUTCOME_RETURNED]++;
	if (UNLIKELY(call->duration_ns < totals->min_ns))
		totals->min_ns = call->duration_ns;
	if (UNLIKELY(call->duration_ns > totals->max_ns))
		totals->max_ns = call->duration_ns;
	histogram_add(&totals->durations, call->duration_ns, 1);
}

#define TOTALS_OF_NOTHING(index, thread_index)                                                                         \
	((struct function_totals){.min_ns = UINT64_MAX, .function = (index), .thread = (thread_index)})
