#include "index/trend.h"

#include "base/parallel.h"

struct trend_work {
	const struct trace_index *index;
	const struct trend_wish *wish;
	struct trend *trend;
	bool *is_wanted;
	uint32_t *row_by_function;
	size_t first_stretch, periods;
	uint64_t period_ns;
	pthread_mutex_t lock; // of the trend
};

struct trend_part {
	const struct trend_work *work;
	struct trend_cell *cells;
};

static void add_cell(struct trend_cell *sum, struct trend_cell more)
{
	if (!more.calls)
		return;
	sum->min_ns = sum->calls ? MIN(sum->min_ns, more.min_ns) : more.min_ns;
	if (!sum->calls || more.max_ns > sum->max_ns) {
		sum->max_ns = more.max_ns;
		sum->slowest_end_ns = more.slowest_end_ns;
		sum->slowest_id = more.slowest_id;
	}
	sum->calls += more.calls;
}

static void add_call(void *context, const struct call *call)
{
	const struct trend_part *part = context;
	const struct trend_work *work = part->work;
	if (call->inherited || call->time_ns < work->wish->from_ns || call->time_ns > work->wish->to_ns)
		return;
	size_t period = (call->time_ns - work->wish->from_ns) / work->period_ns;
	add_cell(&part->cells[work->row_by_function[call->function] * work->periods + period],
		 (struct trend_cell){1, call->duration_ns, call->duration_ns, call->time_ns, call->id});
}

static void replay_stretches(void *context, size_t begin, size_t end)
{
	struct trend_work *work = context;
	size_t count = work->wish->function_count * work->periods;
	AUTO_FREE struct trend_cell *cells = NEW_ARRAY(struct trend_cell, count);
	for (size_t i = begin; i < end; i++)
		index_visit_calls(work->index, work->first_stretch + i, work->is_wanted, add_call,
				  &(struct trend_part){work, cells});
	LOCK_SCOPE(&work->lock);
	for (size_t i = 0; i < count; i++)
		add_cell(&work->trend->cells[i], cells[i]);
}

static void add_tallies(const struct trend_work *work, const struct stretch *stretch, size_t period)
{
	AUTO_VEC byte_vec buffer = {0};
	struct cursor in = store_get(work->index->store, stretch->tallies, &buffer);
	for (struct function_tally tally = {0}; tallies_next(&in, &tally);)
		if (work->is_wanted[tally.function])
			add_cell(&work->trend->cells[work->row_by_function[tally.function] * work->periods + period],
				 (struct trend_cell){tally.calls, tally.min_ns, tally.max_ns, tally.slowest_end_ns,
						     tally.slowest_id});
}

static void gather_from_tallies(struct trend_work *work, size_t count)
{
	const struct trace_index *index = work->index;
	struct trend *trend = work->trend;
	size_t step = (count + work->wish->periods - 1) / work->wish->periods;
	work->periods = (count + step - 1) / step;
	trend->cells = NEW_ARRAY(struct trend_cell, work->wish->function_count * work->periods);
	for (size_t i = 0; i < count; i++) {
		const struct stretch *stretch = &index->stretches.items[work->first_stretch + i];
		if (i % step == 0)
			VEC_PUSH(&trend->edges_ns, stretch->begin_ns);
		add_tallies(work, stretch, i / step);
	}
	size_t next = work->first_stretch + count;
	bool is_last = next == index->stretches.count;
	VEC_PUSH(&trend->edges_ns, is_last ? index->facts.summary.duration_ns : index->stretches.items[next].begin_ns);
}

static void gather_from_calls(struct trend_work *work, size_t count)
{
	const struct trend_wish *wish = work->wish;
	work->periods = wish->periods;
	work->period_ns = (wish->to_ns - wish->from_ns) / wish->periods + 1;
	work->trend->cells = NEW_ARRAY(struct trend_cell, wish->function_count * work->periods);
	for (size_t i = 0; i <= work->periods; i++)
		VEC_PUSH(&work->trend->edges_ns, wish->from_ns + i * work->period_ns);
	parallel_for(count, 1, replay_stretches, work);
}

void trend_init(struct trend *trend, const struct trace_index *index, const struct trend_wish *wish)
{
	*trend = (struct trend){0};
	AUTO_FREE bool *is_wanted = NEW_ARRAY(bool, index->trace->functions.count);
	AUTO_FREE uint32_t *row_by_function = NEW_ARRAY(uint32_t, index->trace->functions.count);
	for (uint32_t i = 0; i < wish->function_count; i++) {
		is_wanted[wish->functions[i]] = true;
		row_by_function[wish->functions[i]] = i;
	}
	// A call may end in the stretch after that of its time, if its thread was held up in the probe.
	size_t last = index_stretch_at(index, wish->to_ns);
	while (last + 1 < index->stretches.count && index->stretches.items[last + 1].first_ns <= wish->to_ns)
		last++;
	struct trend_work work = {
		.index = index,
		.wish = wish,
		.trend = trend,
		.is_wanted = is_wanted,
		.row_by_function = row_by_function,
		.first_stretch = index_stretch_at(index, wish->from_ns ? wish->from_ns - 1 : 0),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	size_t count = last + 1 - work.first_stretch;
	if (count > wish->most_replays)
		gather_from_tallies(&work, count);
	else
		gather_from_calls(&work, count);
}

void trend_deinit(struct trend *trend)
{
	VEC_FREE(&trend->edges_ns);
	free(trend->cells);
}
