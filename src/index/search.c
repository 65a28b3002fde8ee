#include "index/search.h"

#include "index/slowest.h"

// Whether it passes, but for its parent.
static bool passes(const struct trace *trace, const struct call_test *test, const struct kept_call *call)
{
	bool is_in_place = call->start_ns >= test->from_ns && call->start_ns <= test->to_ns &&
			   call->id >= test->least_id && call->id <= test->most_id;
	bool has_length = call->duration_ns >= test->least_duration_ns && call->duration_ns <= test->most_duration_ns &&
			  call->elapsed_ns >= test->least_elapsed_ns;
	return is_in_place && has_length && (!test->functions || test->functions[call->function]) &&
	       (test->tid < 0 || trace->threads.items[call->thread].tid == test->tid);
}

// Of the calls that began in the stretch.
static bool may_begin_in(const struct stretch *stretch, const struct call_test *test)
{
	bool has_times = stretch->first_ns <= test->to_ns && stretch->last_ns >= test->from_ns;
	bool has_ids = call_first_id_in(stretch->first_chunk) <= test->most_id &&
		       call_first_id_in(stretch->end_chunk) > test->least_id;
	return has_times && has_ids;
}

static bool may_carry(const struct stretch *stretch, const struct call_test *test)
{
	bool has_times = stretch->first_carried_ns <= test->to_ns && stretch->last_ns >= test->from_ns;
	bool has_ids =
		stretch->least_carried_id <= test->most_id && call_first_id_in(stretch->first_chunk) > test->least_id;
	return stretch->least_carried_id != INT64_MAX && has_times && has_ids;
}

static bool tallies_allow(const struct trace_index *index, const struct stretch *stretch, const struct call_test *test)
{
	if (!test->functions && !test->least_duration_ns && !test->least_elapsed_ns)
		return true;
	AUTO_VEC byte_vec buffer = {0};
	struct cursor in = store_get(index->store, stretch->tallies, &buffer);
	for (struct function_tally tally = {0}; tallies_next(&in, &tally);) {
		bool has_length = tally.max_ns >= test->least_duration_ns && tally.min_ns <= test->most_duration_ns &&
				  tally.max_elapsed_ns >= test->least_elapsed_ns;
		if (tally.calls && has_length && (!test->functions || test->functions[tally.function]))
			return true;
	}
	return false;
}

static bool borders_allow(const struct trace_index *index, size_t stretch, const struct borders *borders,
			  const struct call_test *test)
{
	bool has_thread = test->tid < 0;
	VEC_EACH(thread, &borders->threads)
		has_thread |= index->trace->threads.items[*thread].tid == test->tid;
	bool has_parent = !test->parent_id || index_stretch_of_id(index, test->parent_id) == stretch;
	VEC_EACH(id, &borders->parent_ids)
		has_parent |= *id == test->parent_id;
	return has_thread && has_parent;
}

index_vec search_plan(const struct trace_index *index, const struct call_test *test, struct call_list *found)
{
	index_vec replays = {0};
	AUTO(borders_deinit) struct borders borders = {0};
	size_t first = test->parent_id ? index_stretch_of_id(index, test->parent_id) : 0;
	for (size_t i = first; i < index->stretches.count; i++) {
		const struct stretch *stretch = &index->stretches.items[i];
		bool replays_it = may_begin_in(stretch, test) && tallies_allow(index, stretch, test);
		bool needs_borders = replays_it ? test->tid >= 0 || test->parent_id : may_carry(stretch, test);
		if (needs_borders)
			index_read_borders(index, i, &borders);
		if (needs_borders && !borders_allow(index, i, &borders, test))
			continue;
		if (replays_it)
			VEC_PUSH(&replays, (uint32_t)i);
		for (size_t j = 0; needs_borders && !replays_it && j < borders.carried.calls.count; j++) {
			const struct kept_call *call = &borders.carried.calls.items[j];
			if (passes(index->trace, test, call))
				call_list_copy(found, &borders.carried, call);
		}
	}
	return replays;
}

// Negative if the first is the better.
typedef int call_order(const void *a, const void *b);

// Keeps the best so many of the calls that pass.
struct contest {
	const struct trace *trace;
	struct call_test test;
	call_order *order;
	size_t count;
	const struct kept_call *after; // if not NULL, only what is worse than that can win
	struct call_list list;
	bool has_limit;
	struct kept_call limit; // the worst that is known to be kept
};

static void settle(struct contest *contest)
{
	VEC_SORT(&contest->list.calls, contest->order);
	contest->list.calls.count = MIN(contest->list.calls.count, contest->count);
	call_list_compact(&contest->list);
	contest->has_limit = contest->list.calls.count == contest->count;
	if (contest->has_limit)
		contest->limit = VEC_LAST(&contest->list.calls);
}

static bool can_win(const struct contest *contest, const struct kept_call *call)
{
	if (contest->has_limit && contest->order(call, &contest->limit) >= 0)
		return false;
	return (!contest->after || contest->order(call, contest->after) > 0) &&
	       passes(contest->trace, &contest->test, call);
}

static void offer(void *context, const struct call *call)
{
	struct contest *contest = context;
	struct kept_call sketchy = {
		.id = call->id,
		.start_ns = call->frame->start_ns,
		.duration_ns = call->duration_ns,
		.elapsed_ns = call->elapsed_ns,
		.function = call->function,
		.thread = call->thread,
		.inherited = call->inherited,
	};
	bool is_by_id = contest->test.least_id == contest->test.most_id;
	if ((call->inherited && !is_by_id) || !can_win(contest, &sketchy))
		return;
	call_list_add(&contest->list, call);
	if (contest->list.calls.count >= 2 * contest->count)
		settle(contest);
}

static void announce(struct contest *contest, struct call_list *found)
{
	settle(contest);
	VEC_EACH(call, &contest->list.calls)
		call_list_copy(found, &contest->list, call);
	call_list_deinit(&contest->list);
}

static int own_first(const void *a, const void *b)
{
	return COMPARE(((const struct kept_call *)a)->inherited, ((const struct kept_call *)b)->inherited);
}

void search_id(const struct trace_index *index, int64_t id, struct call_list *found)
{
	struct contest contest = {.trace = index->trace, .test = ANY_CALL, .order = own_first, .count = 1};
	contest.test.least_id = contest.test.most_id = id;
	AUTO_VEC index_vec replays = search_plan(index, &contest.test, &contest.list);
	settle(&contest);
	VEC_EACH(stretch, &replays)
		if (!contest.has_limit || contest.limit.inherited)
			index_visit_calls(index, *stretch, NULL, offer, &contest);
	announce(&contest, found);
}

static int earliest_first(const void *left, const void *right)
{
	const struct kept_call *a = left;
	const struct kept_call *b = right;
	return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns) : COMPARE(a->id, b->id);
}

static int latest_first(const void *a, const void *b)
{
	return earliest_first(b, a);
}

// Of a stretch that is not replayed.
static void offer_carried(struct contest *contest, const struct trace_index *index, size_t stretch)
{
	AUTO(borders_deinit) struct borders borders = {0};
	index_read_borders(index, stretch, &borders);
	VEC_EACH(call, &borders.carried.calls)
		if (!call->inherited && can_win(contest, call))
			call_list_copy(&contest->list, &borders.carried, call);
}

void search_next(const struct trace_index *index, struct call_test test, const struct kept_call *other, bool backwards,
		 struct call_list *found)
{
	struct contest contest = {
		.trace = index->trace,
		.test = test,
		.order = backwards ? latest_first : earliest_first,
		.count = 1,
		.after = other,
	};
	// Each call that is found narrows the times in which a better one could begin.
	uint64_t *near_ns = backwards ? &contest.test.to_ns : &contest.test.from_ns;
	uint64_t *far_ns = backwards ? &contest.test.from_ns : &contest.test.to_ns;
	*near_ns = other->start_ns;
	for (size_t step = 0; step < index->stretches.count; step++) {
		size_t number = backwards ? index->stretches.count - 1 - step : step;
		const struct stretch *stretch = &index->stretches.items[number];
		if (may_begin_in(stretch, &contest.test) && tallies_allow(index, stretch, &contest.test))
			index_visit_calls(index, number, test.functions, offer, &contest);
		else if (may_carry(stretch, &contest.test))
			offer_carried(&contest, index, number);
		settle(&contest);
		if (contest.has_limit)
			*far_ns = contest.limit.start_ns;
	}
	announce(&contest, found);
}

static int longest_duration_first(const void *left, const void *right)
{
	const struct kept_call *a = left;
	const struct kept_call *b = right;
	return a->duration_ns != b->duration_ns ? COMPARE(b->duration_ns, a->duration_ns) : COMPARE(a->id, b->id);
}

static int longest_elapsed_first(const void *left, const void *right)
{
	const struct kept_call *a = left;
	const struct kept_call *b = right;
	return a->elapsed_ns != b->elapsed_ns ? COMPARE(b->elapsed_ns, a->elapsed_ns) : COMPARE(a->id, b->id);
}

struct stretch_peak {
	uint64_t ns;
	size_t stretch;
};

typedef VEC(struct stretch_peak) peak_vec;

static int highest_first(const void *left, const void *right)
{
	const struct stretch_peak *a = left;
	const struct stretch_peak *b = right;
	return a->ns != b->ns ? COMPARE(b->ns, a->ns) : COMPARE(a->stretch, b->stretch);
}

// For each stretch that has any of the functions' calls.
static peak_vec find_peaks(const struct trace_index *index, const bool *functions, bool by_elapsed)
{
	peak_vec peaks = {0};
	AUTO_VEC byte_vec buffer = {0};
	for (size_t i = 0; i < index->stretches.count; i++) {
		struct cursor in = store_get(index->store, index->stretches.items[i].tallies, &buffer);
		for (struct function_tally tally = {0}; tallies_next(&in, &tally);) {
			if (!tally.calls || (functions && !functions[tally.function]))
				continue;
			if (!peaks.count || VEC_LAST(&peaks).stretch != i)
				VEC_PUSH(&peaks, (struct stretch_peak){.stretch = i});
			VEC_LAST(&peaks).ns =
				MAX(VEC_LAST(&peaks).ns, by_elapsed ? tally.max_elapsed_ns : tally.max_ns);
		}
	}
	VEC_SORT(&peaks, highest_first);
	return peaks;
}

void search_slowest(const struct trace_index *index, const struct ranking *ranking, struct call_list *found)
{
	const bool *functions = ranking->functions;
	bool by_elapsed = ranking->by_elapsed;
	struct contest contest = {
		.trace = index->trace,
		.test = ANY_CALL,
		.order = by_elapsed ? longest_elapsed_first : longest_duration_first,
		.count = ranking->count,
		.after = ranking->after,
	};
	if (ranking->count <= SLOWEST_KEPT && !by_elapsed && !ranking->after) {
		search_slowest_of_each(index, functions, &contest.list);
		return announce(&contest, found);
	}
	AUTO_VEC peak_vec peaks = find_peaks(index, functions, by_elapsed);
	VEC_EACH(peak, &peaks) {
		if (contest.has_limit && peak->ns < (by_elapsed ? contest.limit.elapsed_ns : contest.limit.duration_ns))
			break;
		index_visit_calls(index, peak->stretch, functions, offer, &contest);
		settle(&contest);
	}
	announce(&contest, found);
}

void search_slowest_of_each(const struct trace_index *index, const bool *functions, struct call_list *found)
{
	AUTO(call_list_deinit) struct call_list some = {0};
	size_t function_count = index->trace->functions.count;
	for (uint32_t first = 0; first < function_count; first += FUNCTIONS_PER_BLOB) {
		if (functions && !memchr(functions + first, true, MIN(FUNCTIONS_PER_BLOB, function_count - first)))
			continue;
		index_read_slowest(index, first, &some);
		VEC_EACH(call, &some.calls)
			if (!functions || functions[call->function])
				call_list_copy(found, &some, call);
	}
}
