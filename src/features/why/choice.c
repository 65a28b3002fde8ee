#include "features/why/choice.h"

#include "analysis/profile.h"
#include "model/cuts.h"
#include "model/plain_steps.h"

enum {
	// Examples come in runs, so that reading what they did takes one short walk.
	RUN_LENGTH = 16,
	MOST_EXAMPLES = 16 * RUN_LENGTH,
	USUAL_CALLS = 64,
	USUAL_CALLS_OF_LONG_TRACE = 6,
	CHECKPOINTS_OF_LONG_TRACE = 4,
	// With fewer, a function has no usual time to stand out from.
	FEWEST_CALLS = 4,
	STANDOUT_FACTOR = 2,
	// Or a delay that holds up a whole pool of threads would leave no room for another.
	MOST_ALIKE = 3,
};

static const uint64_t SPARSEST_MASK = (UINT64_C(1) << 40) - 1;

static int compare_corrected(const void *left, const void *right)
{
	const struct found_call *a = left;
	const struct found_call *b = right;
	return a->corrected_ns != b->corrected_ns ? COMPARE(b->corrected_ns, a->corrected_ns) : COMPARE(a->id, b->id);
}

struct found_call found_call_of(const struct trace *trace, const struct call *call)
{
	struct found_call found = {
		.id = call->id,
		.start_ns = call->frame->start_ns,
		.duration_ns = call->elapsed_ns,
		.corrected_ns = call->duration_ns,
		.task_id = task_runtime_id(call->task),
		.function = call->function,
		.thread = call->thread,
		.outcome = call->outcome,
		.began_earlier = call->inherited,
	};
	uint64_t start_ns = cut_start_ns(trace, call->id);
	if (start_ns < found.start_ns) {
		found.duration_ns += found.start_ns - start_ns;
		found.corrected_ns += found.start_ns - start_ns;
		found.start_ns = start_ns;
	}
	return found;
}

static void add_slow(const struct choice *choice, struct function_choice *function, struct found_call call)
{
	VEC_PUSH(&function->slowest, call);
	if (function->slowest.count < 2 * choice->most)
		return;
	VEC_SORT(&function->slowest, compare_corrected);
	function->slowest.count = choice->most;
	function->bar_ns = VEC_LAST(&function->slowest).corrected_ns + 1;
}

// When there is no more room, every other run goes, and runs become half as frequent.
static void add_example(struct function_choice *function, struct found_call call)
{
	found_call_vec *examples = &function->examples;
	VEC_PUSH(examples, call);
	if (examples->count < MOST_EXAMPLES)
		return;
	for (size_t run = 1; run < MOST_EXAMPLES / RUN_LENGTH / 2; run++)
		memcpy(&examples->items[run * RUN_LENGTH], &examples->items[2 * run * RUN_LENGTH],
		       RUN_LENGTH * sizeof(call));
	examples->count /= 2;
	function->skip_mask = (function->skip_mask << 1 | RUN_LENGTH) & SPARSEST_MASK;
}

static void add_found(struct choice *choice, struct found_call found)
{
	struct function_choice *function = &choice->functions[found.function];
	if (choice->wants_id && found.id == choice->wanted_id) {
		choice->by_id = found;
		choice->has_found_id = true;
	}
	bool is_in_window = found.start_ns >= choice->from_ns && found.start_ns + found.duration_ns <= choice->to_ns;
	if (!is_in_window || (choice->wanted && !choice->wanted[found.function]))
		return;
	bool is_whole = found.outcome != OUTCOME_UNFINISHED && !found.began_earlier;
	if (found.corrected_ns >= function->bar_ns && (is_whole || choice->takes_unfinished))
		add_slow(choice, function, found);
	if (!is_whole)
		return;
	histogram_add(&function->durations, found.duration_ns, 1);
	if (!(function->count++ & function->skip_mask))
		add_example(function, found);
}

static void add_with_care(struct call_visitor *visitor, const struct call *call)
{
	struct choice *choice = (struct choice *)visitor;
	bool is_parents = call->inherited && !call->frame->was_found;
	if (!is_parents)
		add_found(choice, found_call_of(choice->trace, call));
}

// For a whole call, in a choice without a window or an id. Returns false if the call may be one to keep.
ALWAYS_INLINE bool count_if_dull(struct choice *choice, const struct call *call)
{
	if (choice->wanted && !choice->wanted[call->function])
		return true;
	struct function_choice *function = &choice->functions[call->function];
	if (UNLIKELY(call->duration_ns >= function->bar_ns || !(function->count & function->skip_mask)))
		return false;
	histogram_add(&function->durations, call->elapsed_ns, 1);
	function->count++;
	return true;
}

ALWAYS_INLINE void add_quickly(struct call_visitor *visitor, const struct call *call)
{
	if (UNLIKELY(call->id < 0 || call->inherited || !count_if_dull((struct choice *)visitor, call))) {
		struct call copy = *call;
		add_with_care(visitor, &copy);
	}
}

ALWAYS_INLINE void add_plain(struct call_visitor *visitor, const struct call *call)
{
	struct choice *choice = (struct choice *)visitor;
	if (LIKELY(count_if_dull(choice, call)))
		return;
	struct found_call found = {
		.id = call->id,
		.start_ns = call->time_ns - call->elapsed_ns,
		.duration_ns = call->elapsed_ns,
		.corrected_ns = call->duration_ns,
		.task_id = choice->running_task_id,
		.function = call->function,
		.thread = call->thread,
		.outcome = call->outcome,
	};
	add_found(choice, found);
}

__attribute__((noinline)) static void run_plainly(struct walk *walk, struct thread_state *thread,
						  const struct event_chunk *chunk, struct event_run *run)
{
	((struct choice *)walk->visitor)->running_task_id = thread->task_id;
	step_plainly(walk, thread, chunk, run, (struct plain_callbacks){.leave = add_plain});
}

static void run_ordinary(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
			 struct event_run *run)
{
	const struct choice *choice = (const struct choice *)walk->visitor;
	if (choice->wants_id || choice->from_ns || choice->to_ns != UINT64_MAX)
		step_ordinary(walk, thread, chunk, run, NULL, add_with_care);
	else if (plain_steps_suit(walk, thread))
		run_plainly(walk, thread, chunk, run);
	else
		step_ordinary(walk, thread, chunk, run, NULL, add_quickly);
}

static struct call_visitor *split(const struct call_visitor *visitor)
{
	const struct choice *whole = (const struct choice *)visitor;
	struct choice *part = NEW(struct choice);
	*part = (struct choice){
		.visitor = {.leave = add_with_care, .run_ordinary = run_ordinary},
		.trace = whole->trace,
		.functions = NEW_ARRAY(struct function_choice, whole->trace->functions.count),
		.wanted = whole->wanted,
		.from_ns = whole->from_ns,
		.to_ns = whole->to_ns,
		.most = whole->most,
		.takes_unfinished = whole->takes_unfinished,
		.wants_id = whole->wants_id,
		.wanted_id = whole->wanted_id,
	};
	return &part->visitor;
}

static void merge_function(const struct choice *whole, struct function_choice *sum, const struct function_choice *part)
{
	sum->count += part->count;
	for (uint32_t i = 0; i < part->durations.size; i++)
		if (part->durations.counts[i])
			histogram_add(&sum->durations, histogram_bucket_start(part->durations.first + i),
				      part->durations.counts[i]);
	VEC_EACH(call, &part->slowest)
		if (call->corrected_ns >= sum->bar_ns)
			add_slow(whole, sum, *call);
	// The whole keeps fewer runs than a part does, but at least one of each part.
	size_t step = (sum->skip_mask + RUN_LENGTH) / (part->skip_mask + RUN_LENGTH);
	for (size_t i = 0; i < part->examples.count; i++)
		if (i / RUN_LENGTH % MAX(step, 1) == 0)
			add_example(sum, part->examples.items[i]);
}

static void merge(struct call_visitor *visitor, struct call_visitor *other, const int64_t *ids)
{
	struct choice *whole = (struct choice *)visitor;
	struct choice *part = (struct choice *)other;
	for (size_t i = 0; ids && i < whole->trace->functions.count; i++)
		merge_function(whole, &whole->functions[i], &part->functions[i]);
	if (ids && part->has_found_id) {
		whole->by_id = part->by_id;
		whole->has_found_id = true;
	}
	choice_deinit(part);
	free(part);
}

struct call_visitor *choice_init(struct choice *choice, struct trace *trace)
{
	*choice = (struct choice){
		.visitor = {.leave = add_with_care, .run_ordinary = run_ordinary, .split = split, .merge = merge},
		.trace = trace,
		.functions = NEW_ARRAY(struct function_choice, trace->functions.count),
		.to_ns = UINT64_MAX,
		.most = 1,
	};
	return &choice->visitor;
}

void choice_deinit(struct choice *choice)
{
	for (size_t i = 0; choice->functions && i < choice->trace->functions.count; i++) {
		histogram_deinit(&choice->functions[i].durations);
		VEC_FREE(&choice->functions[i].slowest);
		VEC_FREE(&choice->functions[i].examples);
	}
	free(choice->functions);
}

void choice_add_short_calls(struct choice *choice, struct filter *filter)
{
	if (!choice->trace->start.min_duration_ns)
		return;
	AUTO(profile_deinit) struct profile profile;
	profile_init(&profile, choice->trace, filter, false);
	VEC_EACH(row, &profile.rows) {
		struct function_choice *function = &choice->functions[row->function];
		uint64_t count = totals_calls(row) - row->counted;
		if (count <= function->count || (choice->wanted && !choice->wanted[row->function]))
			continue;
		histogram_deinit(&function->durations);
		function->durations = row->durations;
		function->count = count;
		row->durations = (struct histogram){0};
	}
}

static uint64_t percentile_ns(const struct function_choice *function, unsigned percent)
{
	return histogram_value_at(&function->durations, MAX(function->count * percent / 100, 1));
}

uint64_t choice_usual_ns(const struct choice *choice, uint32_t index)
{
	const struct function_choice *function = &choice->functions[index];
	return function->count < 2 ? UINT64_MAX : histogram_value_at(&function->durations, (function->count + 1) / 2);
}

struct ranked_call {
	uint64_t score;
	const struct found_call *call;
};

typedef VEC(struct ranked_call) ranking;

static int compare_ranked(const void *left, const void *right)
{
	const struct ranked_call *a = left;
	const struct ranked_call *b = right;
	return a->score != b->score ? COMPARE(b->score, a->score) : COMPARE(a->call->id, b->call->id);
}

static found_call_vec take_first(const ranking *ranked, size_t most)
{
	found_call_vec calls = {0};
	for (size_t i = 0; i < MIN(ranked->count, most); i++)
		VEC_PUSH(&calls, *ranked->items[i].call);
	return calls;
}

found_call_vec choice_usual_calls(const struct choice *choice, uint32_t index, uint64_t near_ns)
{
	const struct function_choice *function = &choice->functions[index];
	AUTO_VEC ranking ranked = {0};
	if (function->count < 2)
		return (found_call_vec){0};
	uint32_t low = histogram_bucket(percentile_ns(function, 30));
	uint32_t high = histogram_bucket(MAX(percentile_ns(function, 70), choice_usual_ns(choice, index)));
	VEC_EACH(call, &function->examples) {
		uint32_t bucket = histogram_bucket(call->duration_ns);
		uint64_t distance_ns = MAX(call->start_ns, near_ns) - MIN(call->start_ns, near_ns);
		if (bucket >= low && bucket <= high)
			VEC_PUSH(&ranked, (struct ranked_call){.score = UINT64_MAX - distance_ns, .call = call});
	}
	VEC_SORT(&ranked, compare_ranked);
	bool is_long = choice->trace->checkpoints.count > CHECKPOINTS_OF_LONG_TRACE;
	return take_first(&ranked, is_long ? USUAL_CALLS_OF_LONG_TRACE : USUAL_CALLS);
}

static bool is_within(const struct trace *trace, const struct found_call *inner, const struct found_call *outer)
{
	bool is_same_process = trace_process_of(trace, inner->thread) == trace_process_of(trace, outer->thread);
	bool is_same_task =
		inner->task_id == outer->task_id && (inner->task_id ? is_same_process : inner->thread == outer->thread);
	return is_same_task && inner->start_ns >= outer->start_ns &&
	       inner->start_ns + inner->duration_ns <= outer->start_ns + outer->duration_ns;
}

// So many calls of its function overlap it in time.
static size_t count_alike(const ranking *kept, const struct found_call *call)
{
	size_t count = 0;
	VEC_EACH(other, kept)
		count += other->call->function == call->function && found_calls_overlap(other->call, call);
	return count;
}

// One delay makes every call around it slow. The outermost that it explains most of stands for them all.
static found_call_vec take_distinct(const struct trace *trace, ranking *ranked, size_t most)
{
	AUTO_VEC ranking kept = {0};
	VEC_SORT(ranked, compare_ranked);
	VEC_EACH(next, ranked) {
		struct ranked_call *related = NULL;
		VEC_EACH(earlier, &kept)
			if (!related && (is_within(trace, next->call, earlier->call) ||
					 is_within(trace, earlier->call, next->call)))
				related = earlier;
		if (!related && kept.count < most && count_alike(&kept, next->call) < MOST_ALIKE)
			VEC_PUSH(&kept, *next);
		else if (related && next->score >= related->score - related->score / 5 &&
			 is_within(trace, related->call, next->call))
			related->call = next->call;
	}
	return take_first(&kept, most);
}

static int compare_durations(const void *left, const void *right)
{
	const struct found_call *a = left;
	const struct found_call *b = right;
	return a->duration_ns != b->duration_ns ? COMPARE(b->duration_ns, a->duration_ns) : COMPARE(a->id, b->id);
}

found_call_vec choice_slowest(const struct choice *choice, size_t most)
{
	found_call_vec calls = {0};
	for (size_t i = 0; i < choice->trace->functions.count; i++)
		VEC_EACH(call, &choice->functions[i].slowest)
			VEC_PUSH(&calls, *call);
	VEC_SORT(&calls, compare_corrected);
	calls.count = MIN(calls.count, most);
	VEC_SORT(&calls, compare_durations);
	return calls;
}

found_call_vec choice_standouts(const struct choice *choice, size_t most)
{
	AUTO_VEC ranking ranked = {0};
	for (size_t i = 0; i < choice->trace->functions.count; i++) {
		const struct function_choice *function = &choice->functions[i];
		if (function->count < FEWEST_CALLS)
			continue;
		uint64_t high_ns = percentile_ns(function, 90);
		VEC_EACH(call, &function->slowest)
			if (call->corrected_ns / STANDOUT_FACTOR > high_ns)
				VEC_PUSH(&ranked,
					 (struct ranked_call){.score = call->corrected_ns - high_ns, .call = call});
	}
	return take_distinct(choice->trace, &ranked, most);
}

found_call_vec choice_tail(const struct choice *choice, uint64_t *count)
{
	AUTO_VEC ranking ranked = {0};
	*count = 0;
	for (uint32_t i = 0; i < choice->trace->functions.count; i++) {
		struct function_choice *function = &choice->functions[i];
		if (function->count < 2)
			continue;
		uint64_t in_tail = (function->count + 99) / 100;
		uint64_t usual_ns = choice_usual_ns(choice, i);
		*count += in_tail;
		VEC_SORT(&function->slowest, compare_corrected);
		for (size_t at = 0; at < MIN(in_tail, function->slowest.count); at++) {
			const struct found_call *call = &function->slowest.items[at];
			uint64_t excess_ns = call->duration_ns - MIN(usual_ns, call->duration_ns);
			VEC_PUSH(&ranked, (struct ranked_call){.score = excess_ns, .call = call});
		}
	}
	VEC_SORT(&ranked, compare_ranked);
	return take_first(&ranked, choice->most);
}
