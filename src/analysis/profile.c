#include "analysis/profile.h"

#include "model/cuts.h"
#include "model/plain_steps.h"

ALWAYS_INLINE void add_by_function(struct call_visitor *visitor, const struct call *call)
{
	totals_add_call(&((struct profile *)visitor)->rows.items[call->function], call);
}

__attribute__((noinline)) static void run_plainly(struct walk *walk, struct thread_state *thread,
						  const struct event_chunk *chunk, struct event_run *run)
{
	step_plainly(walk, thread, chunk, run, (struct plain_callbacks){.leave = add_by_function});
}

static void run_by_function(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
			    struct event_run *run)
{
	if (plain_steps_suit(walk, thread))
		run_plainly(walk, thread, chunk, run);
	else
		step_ordinary(walk, thread, chunk, run, NULL, add_by_function);
}

static struct function_totals *row_for(struct profile *profile, uint32_t function, uint32_t thread)
{
	if (!profile->by_thread)
		return &profile->rows.items[function];
	uint64_t key = (uint64_t)thread << 32 | function;
	uint32_t row = map_get(&profile->row_by_key, key);
	if (row == NO_INDEX) {
		row = (uint32_t)profile->rows.count;
		map_put(&profile->row_by_key, key, row);
		VEC_PUSH(&profile->rows, TOTALS_OF_NOTHING(function, thread));
	}
	return &profile->rows.items[row];
}

ALWAYS_INLINE void add_by_thread(struct call_visitor *visitor, const struct call *call)
{
	totals_add_call(row_for((struct profile *)visitor, call->function, call->thread), call);
}

static void run_by_thread(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
			  struct event_run *run)
{
	step_ordinary(walk, thread, chunk, run, NULL, add_by_thread);
}

static void add_in_snapshot(struct call_visitor *visitor, const struct call *call)
{
	struct profile *profile = (struct profile *)visitor;
	struct function_totals *totals = row_for(profile, call->function, call->thread);
	totals_add_call(totals, call);
	if (!cut_has_call(profile->trace, call))
		return;
	totals->cut++;
	uint64_t whole_ns = cut_call_whole_ns(profile->trace, call);
	if (whole_ns != UINT64_MAX)
		totals->whole_max_ns = MAX(totals->whole_max_ns, whole_ns);
}

void totals_encode(const struct function_totals *totals, byte_vec *more)
{
	const uint64_t figures[] = {totals->total_ns,    totals->self_ns, totals->events,
				    totals->self_events, totals->min_ns,  totals->max_ns};
	for (size_t i = 0; i < ARRAY_SIZE(figures); i++)
		bytes_uleb(more, figures[i]);
	for (uint32_t i = 0, last = 0; i < totals->durations.size; i++) {
		if (!totals->durations.counts[i])
			continue;
		bytes_uleb(more, totals->durations.first + i - last);
		bytes_uleb(more, totals->durations.counts[i]);
		last = totals->durations.first + i;
	}
}

// The reverse of totals_encode(). Nothing in the event is trusted.
static void add_totals(struct call_visitor *visitor, uint32_t thread, const struct event *event)
{
	struct profile *profile = (struct profile *)visitor;
	struct function_totals *totals = row_for(profile, event->detail, thread);
	uint64_t calls = MIN(event->value, UINT64_C(1) << 48);
	if (event->kind == EVENT_COUNT || !calls) {
		totals->counted += calls;
		return;
	}
	struct cursor more = event->more;
	uint64_t total_ns = cursor_uleb(&more);
	uint64_t self_ns = cursor_uleb(&more);
	uint64_t events = cursor_uleb(&more);
	uint64_t self_events = cursor_uleb(&more);
	uint64_t min_ns = cursor_uleb(&more);
	uint64_t max_ns = cursor_uleb(&more);

	totals->outcomes[OUTCOME_RETURNED] += calls;
	totals->total_ns += total_ns + events * profile->raw_cost_ps / 1000;
	totals->self_ns += self_ns + self_events * profile->raw_cost_ps / 1000;
	totals->elapsed_ns += total_ns + events * profile->trace->start.probe_cost_ps / 1000;
	totals->max_elapsed_ns = MAX(totals->max_elapsed_ns, MAX(min_ns, max_ns));
	totals->events += events;
	totals->self_events += self_events;
	totals->min_ns = MIN(totals->min_ns, min_ns);
	totals->max_ns = MAX(totals->max_ns, MAX(min_ns, max_ns));

	uint64_t bucket = 0;
	while (cursor_left(&more)) {
		bucket += cursor_uleb(&more);
		if (bucket >= histogram_bucket(INT64_MAX))
			break;
		histogram_add(&totals->durations, histogram_bucket_start((uint32_t)bucket), cursor_uleb(&more));
	}
}

static struct function_cpu *cpu_of(struct function_totals *totals)
{
	if (!totals->cpu)
		totals->cpu = NEW(struct function_cpu);
	return totals->cpu;
}

static void add_sample(struct call_visitor *visitor, const struct cpu_sample *sample)
{
	struct profile *profile = (struct profile *)visitor;
	cpu_summary_add(&profile->cpu, sample);
	for (size_t i = 0; i < sample->involved_count; i++)
		tally_add(&cpu_of(row_for(profile, sample->involved[i], sample->thread))->total, sample->ns);

	bool is_in_weft = sample->flags & SAMPLE_IN_WEFT;
	bool is_in_own_call = sample->function == sample->traced;
	if (sample->traced != NO_INDEX && !is_in_own_call) {
		struct function_cpu *caller = cpu_of(row_for(profile, sample->traced, sample->thread));
		if (is_in_weft)
			caller->weft_ns += sample->ns;
		else
			tally_add(&caller->callees, sample->ns);
	}
	if (is_in_weft)
		return;
	struct function_cpu *cpu = cpu_of(row_for(profile, sample->function, sample->thread));
	tally_add(&cpu->own, sample->ns);
	// A late one may well have been in a call.
	if (!is_in_own_call && !(sample->flags & SAMPLE_LATE))
		tally_add(&cpu->own_outside, sample->ns);
}

static void add_rows(struct profile *profile, size_t function_count)
{
	VEC_RESERVE(&profile->rows, profile->by_thread ? 0 : function_count);
	for (uint32_t i = 0; i < function_count && !profile->by_thread; i++)
		VEC_PUSH(&profile->rows, TOTALS_OF_NOTHING(i, NO_INDEX));
}

static struct call_visitor *split(const struct call_visitor *visitor)
{
	const struct profile *whole = (const struct profile *)visitor;
	struct profile *part = NEW(struct profile);
	*part = (struct profile){
		.visitor = *visitor,
		.trace = whole->trace,
		.by_thread = whole->by_thread,
		.raw_cost_ps = whole->raw_cost_ps,
	};
	add_rows(part, whole->rows.count);
	return &part->visitor;
}

void totals_add(struct function_totals *sum, const struct function_totals *row)
{
	sum->total_ns += row->total_ns;
	sum->self_ns += row->self_ns;
	sum->parked_ns += row->parked_ns;
	sum->off_cpu_ns += row->off_cpu_ns;
	sum->min_ns = MIN(sum->min_ns, row->min_ns);
	if (row->slowest_end_ns && row->max_ns >= sum->max_ns) {
		sum->slowest_end_ns = row->slowest_end_ns;
		sum->slowest_id = row->slowest_id;
	}
	sum->max_ns = MAX(sum->max_ns, row->max_ns);
	sum->elapsed_ns += row->elapsed_ns;
	sum->max_elapsed_ns = MAX(sum->max_elapsed_ns, row->max_elapsed_ns);
	sum->events += row->events;
	sum->self_events += row->self_events;
	sum->counted += row->counted;
	sum->cut += row->cut;
	sum->whole_max_ns = MAX(sum->whole_max_ns, row->whole_max_ns);
	sum->inherited |= row->inherited;
	if (row->cpu)
		function_cpu_merge(cpu_of(sum), row->cpu);
	for (size_t i = 0; i < OUTCOME_COUNT; i++)
		sum->outcomes[i] += row->outcomes[i];
	for (uint32_t i = 0; i < row->durations.size; i++)
		if (row->durations.counts[i])
			histogram_add(&sum->durations, histogram_bucket_start(row->durations.first + i),
				      row->durations.counts[i]);
}

static void merge(struct call_visitor *visitor, struct call_visitor *other, const int64_t *ids)
{
	struct profile *part = (struct profile *)other;
	VEC_EACH(row, &part->rows)
		if (ids)
			totals_add(row_for((struct profile *)visitor, row->function, row->thread), row);
	if (ids)
		cpu_summary_merge(&((struct profile *)visitor)->cpu, &part->cpu);
	map_deinit(&part->row_by_key);
	profile_deinit(part);
	free(part);
}

// Returns false unless all of the function's calls were timed.
static bool find_probed_time(const struct profile *profile, const struct function_totals *totals,
			     struct probed_time *probed)
{
	const struct trace *trace = profile->trace;
	bool has_gaps = trace->functions.items[totals->function].demoted || trace_is_inlined(trace, totals->function);
	if (has_gaps || totals->counted || !totals_calls(totals))
		return false;
	uint64_t cost_ns = totals->self_events * trace->start.probe_cost_ps / 1000;
	*probed = (struct probed_time){
		.ns = totals->self_ns - (profile->raw_cost_ps ? MIN(cost_ns, totals->self_ns) : 0),
		.error_ns = calls_error_ns(trace, &FILTER_EVERYTHING, totals->self_events),
		.cost_ns = cost_ns,
	};
	return true;
}

static void conclude_cpu(struct profile *profile)
{
	uint64_t period_ns = cpu_summary_period_ns(&profile->cpu, profile->trace);
	struct probed_time probed;
	__int128 unexplained_ns = 0;
	VEC_EACH(row, &profile->rows)
		if (find_probed_time(profile, row, &probed))
			unexplained_ns += function_cpu_unexplained_ns(cpu_of(row), &probed, period_ns);
	unexplained_ns = MIN(MAX(unexplained_ns, 0), INT64_MAX);
	VEC_EACH(row, &profile->rows) {
		bool is_probed = find_probed_time(profile, row, &probed);
		function_cpu_conclude(cpu_of(row), is_probed ? &probed : NULL, period_ns, (uint64_t)unexplained_ns);
	}
}

// Keeps only the rows that have something in them.
static void finish(struct call_visitor *visitor, const struct walk_summary *summary)
{
	struct profile *profile = (struct profile *)visitor;
	profile->summary = *summary;
	size_t kept = 0;
	VEC_EACH(row, &profile->rows) {
		bool is_sampled = row->cpu && row->cpu->total.count;
		if (is_sampled || !totals_are_only_sampled(row))
			profile->rows.items[kept++] = *row;
		else
			totals_deinit(row);
	}
	profile->rows.count = kept;
	if (trace_has_samples(profile->trace))
		conclude_cpu(profile);
	map_deinit(&profile->row_by_key);
}

struct call_visitor *profile_begin(struct profile *profile, const struct trace *trace, const struct filter *filter,
				   bool by_thread)
{
	*profile = (struct profile){
		.visitor =
			{.totals = add_totals, .sample = add_sample, .finish = finish, .split = split, .merge = merge},
		.trace = trace,
		.by_thread = by_thread,
		.has_estimates = !by_thread && !filter_splits_functions(filter) && !trace->from_ns,
		.raw_cost_ps = filter->raw ? trace->start.probe_cost_ps : 0,
	};
	if (trace->snapshot_cause) {
		profile->visitor.leave = add_in_snapshot;
	} else if (by_thread) {
		profile->visitor.leave = add_by_thread;
		profile->visitor.run_ordinary = run_by_thread;
	} else {
		profile->visitor.leave = add_by_function;
		profile->visitor.run_ordinary = run_by_function;
	}
	add_rows(profile, trace->functions.count);
	return &profile->visitor;
}

void profile_init(struct profile *profile, struct trace *trace, struct filter *filter, bool by_thread)
{
	calls_walk(trace, filter, profile_begin(profile, trace, filter, by_thread));
}

void profile_deinit(struct profile *profile)
{
	VEC_EACH(row, &profile->rows)
		totals_deinit(row);
	VEC_FREE(&profile->rows);
}

bool profile_estimate_calls(const struct profile *profile, const struct function_totals *totals,
			    struct trace_estimate *estimate)
{
	const struct trace_estimate *known =
		profile->has_estimates ? trace_find_estimate(profile->trace, totals->function) : NULL;
	*estimate = known ? *known : (struct trace_estimate){.calls = totals_calls(totals), .error = UINT64_MAX};
	return known || (trace_is_inlined(profile->trace, totals->function) && estimate->calls);
}

uint64_t profile_cpu_ns(const struct profile *profile)
{
	uint64_t ns = 0;
	VEC_EACH(row, &profile->rows)
		ns += row->cpu ? row->cpu->best_self.ns : 0;
	return ns;
}

void totals_deinit(struct function_totals *totals)
{
	histogram_deinit(&totals->durations);
	free(totals->cpu);
	totals->cpu = NULL;
}

bool totals_are_only_sampled(const struct function_totals *totals)
{
	return !totals->inherited && !totals->counted && !totals_calls(totals);
}

bool profile_count_is_whole(const struct profile *profile, const struct function_totals *totals)
{
	const struct trace *trace = profile->trace;
	const struct trace_function *function = &trace->functions.items[totals->function];
	bool had_no_probes = function->untraced && totals_are_only_sampled(totals);
	bool was_counted = function->demoted || (trace->start.features & RECORDED_COUNTS);
	bool counts_are_unplaced = was_counted && profile->summary.unplaced_calls;
	bool is_inlined = trace_is_inlined(trace, totals->function);
	return function->demoted != DEMOTED_TO_UNPATCHED && !is_inlined && !had_no_probes && !counts_are_unplaced;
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
	uint64_t calls = totals_calls(totals);
	uint64_t rank = (uint64_t)(((unsigned __int128)calls * percent + 99) / 100);
	if (rank <= 1 || rank >= calls)
		return rank >= calls ? totals->max_ns : totals->min_ns;
	uint64_t value = histogram_value_at(&totals->durations, rank);
	return MIN(MAX(value, totals->min_ns), totals->max_ns);
}
