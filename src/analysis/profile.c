#include "analysis/profile.h"

#include "analysis/steps.h"

ALWAYS_INLINE void add_call(struct function_totals *totals, const struct call *call)
{
	if (!call->recursive) {
		totals->total_ns += call->duration_ns;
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
	if (UNLIKELY(call->duration_ns > totals->max_ns))
		totals->max_ns = call->duration_ns;
	histogram_add(&totals->durations, call->duration_ns, 1);
}

ALWAYS_INLINE void add_by_function(struct call_visitor *visitor, const struct call *call)
{
	add_call(&((struct profile *)visitor)->rows.items[call->function], call);
}

static void run_by_function(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
			    struct event_run *run)
{
	step_ordinary(walk, thread, chunk, run, NULL, add_by_function);
}

static void add_row(struct profile *profile, uint32_t function, uint32_t thread)
{
	VEC_PUSH(&profile->rows,
		 (struct function_totals){.min_ns = UINT64_MAX, .function = function, .thread = thread});
}

static void add_by_thread(struct call_visitor *visitor, const struct call *call)
{
	struct profile *profile = (struct profile *)visitor;
	uint64_t key = (uint64_t)call->thread << 32 | call->function;
	uint32_t row = map_get(&profile->row_by_key, key);
	if (row == NO_INDEX) {
		row = (uint32_t)profile->rows.count;
		map_put(&profile->row_by_key, key, row);
		add_row(profile, call->function, call->thread);
	}
	add_call(&profile->rows.items[row], call);
}

void profile_init(struct profile *profile, struct trace *trace, struct filter *filter, bool by_thread)
{
	*profile = (struct profile){{.leave = by_thread ? add_by_thread : add_by_function,
				     .run_ordinary = by_thread ? NULL : run_by_function}};
	for (uint32_t i = 0; i < trace->functions.count && !by_thread; i++)
		add_row(profile, i, NO_INDEX);
	profile->summary = calls_walk(trace, filter, &profile->visitor);
	size_t kept = 0;
	VEC_EACH(row, &profile->rows)
		if (row->inherited || totals_calls(row))
			profile->rows.items[kept++] = *row;
	profile->rows.count = kept;
	map_deinit(&profile->row_by_key);
}

void profile_deinit(struct profile *profile)
{
	VEC_EACH(row, &profile->rows)
		histogram_deinit(&row->durations);
	VEC_FREE(&profile->rows);
}

uint64_t totals_calls(const struct function_totals *totals)
{
	uint64_t calls = 0;
	for (size_t i = 0; i < OUTCOME_COUNT; i++)
		calls += totals->outcomes[i];
	return calls;
}

uint64_t totals_percentile_ns(const struct function_totals *totals, unsigned percent)
{
	uint64_t calls = totals_calls(totals), rank = (uint64_t)(((unsigned __int128)calls * percent + 99) / 100);
	if (rank <= 1 || rank >= calls)
		return rank >= calls ? totals->max_ns : totals->min_ns;
	uint64_t value = histogram_value_at(&totals->durations, rank);
	return MIN(MAX(value, totals->min_ns), totals->max_ns);
}
