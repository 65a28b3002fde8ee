#include "features/why/inquiry.h"

#include <inttypes.h>

#include "base/parallel.h"
#include "base/units.h"
#include "features/why/echoes.h"
#include "features/why/gathering.h"
#include "features/why/stalls.h"

enum {
	// Of the calls that stand out, so many more are looked at, since one delay may have held up several.
	SPARE_STANDOUTS = 24,
	SPARE_CALLS_OF_FUNCTION = 64,
	LEAST_PART_OF_WORST = 20,
};

// The paths of a function's usual calls.
struct baseline {
	uint32_t function;
	VEC(struct piece_range) paths;
};

typedef VEC(struct baseline) baseline_vec;

static void baselines_deinit(baseline_vec *baselines)
{
	VEC_EACH(baseline, baselines)
		VEC_FREE(&baseline->paths);
	VEC_FREE(baselines);
}

struct gathering_job {
	struct history *history;
	const struct filter *filter;
	struct error *error;
};

static void *gather(void *argument)
{
	struct gathering_job *job = argument;
	job->error = history_gather(job->history, job->filter->from_ns, job->filter->to_ns);
	return NULL;
}

// A window chooses among whole calls, and cuts none. The history needs a walk in order, which would leave cores idle.
static struct error *read_trace(struct inquiry *inquiry, struct choice *choice, struct filter *filter)
{
	struct filter whole_calls = *filter;
	whole_calls.from_ns = 0;
	whole_calls.to_ns = UINT64_MAX;
	// A call that is named needs all its history.
	const struct filter *window = choice->wants_id ? &whole_calls : filter;
	choice->from_ns = window->from_ns;
	choice->to_ns = window->to_ns;
	struct gathering_job job = {.history = &inquiry->history, .filter = window};
	pthread_t gatherer;
	TRY(thread_start(&gatherer, gather, &job));
	inquiry->summary = calls_walk(inquiry->trace, &whole_calls, &choice->visitor);
	choice_add_short_calls(choice, filter);
	// Those are in the usual times.
	inquiry->summary.unplaced_calls = 0;
	pthread_join(gatherer, NULL);
	return job.error;
}

static struct piece_range add_path(struct inquiry *inquiry, const struct found_call *call)
{
	uint32_t process = trace_process_of(inquiry->trace, call->thread);
	uint32_t actor = history_find_actor(&inquiry->history, process, task_on_thread(call->thread, call->task_id));
	return paths_add(&inquiry->paths, &inquiry->history, actor == NO_INDEX ? call->thread : actor, call->start_ns,
			 call->start_ns + call->duration_ns);
}

static const struct baseline *find_baseline(const baseline_vec *baselines, uint32_t function)
{
	VEC_EACH(baseline, baselines)
		if (baseline->function == function)
			return baseline;
	return NULL;
}

static void add_call(struct inquiry *inquiry, const struct choice *choice, const struct found_call *call,
		     baseline_vec *baselines)
{
	struct explanation explanation = {
		.call = *call,
		.usual_ns = call->is_part ? UINT64_MAX : choice_usual_ns(choice, call->function),
		.path = add_path(inquiry, call),
	};
	VEC_PUSH(&inquiry->calls, explanation);
	if (find_baseline(baselines, call->function))
		return;
	struct baseline baseline = {.function = call->function};
	AUTO_VEC found_call_vec usual = choice_usual_calls(choice, call->function, call->start_ns);
	VEC_EACH(other, &usual)
		VEC_PUSH(&baseline.paths, add_path(inquiry, other));
	VEC_PUSH(baselines, baseline);
}

static void add_baseline(struct comparison *comparison, const struct baseline *baseline, double weight)
{
	VEC_EACH(path, &baseline->paths)
		comparison_add_usual(comparison, *path, weight / (double)baseline->paths.count);
}

static void compare_tail(struct inquiry *inquiry, struct comparison comparison, const baseline_vec *baselines)
{
	struct tail *tail = &inquiry->tail;
	if (!inquiry->calls.count)
		return;
	double weight = 1 / (double)inquiry->calls.count;
	VEC_EACH(explained, &inquiry->calls) {
		comparison_add_slow(&comparison, explained->path, weight);
		tail->duration_ns += explained->call.duration_ns;
		tail->usual_ns += explained->usual_ns;
	}
	tail->duration_ns /= inquiry->calls.count;
	tail->usual_ns /= inquiry->calls.count;
	VEC_EACH(baseline, baselines) {
		double share = 0;
		VEC_EACH(explained, &inquiry->calls)
			share += explained->call.function == baseline->function ? weight : 0;
		add_baseline(&comparison, baseline, share);
	}
	tail->causes = comparison_finish(&comparison);
}

static bool usually_waits(const struct paths *paths, const struct baseline *baseline)
{
	size_t waiting = 0;
	VEC_EACH(path, &baseline->paths) {
		bool waits = false;
		for (size_t i = path->first; i < path->end; i++)
			waits |= paths->pieces.items[i].hop != NO_INDEX || paths->pieces.items[i].spell;
		waiting += waits;
	}
	return 2 * waiting > baseline->paths.count;
}

static void compare_each(struct inquiry *inquiry, struct comparison empty, const baseline_vec *baselines)
{
	VEC_EACH(explained, &inquiry->calls) {
		struct comparison comparison = empty;
		comparison_add_slow(&comparison, explained->path, 1);
		const struct baseline *baseline = find_baseline(baselines, explained->call.function);
		if (!explained->call.is_part)
			add_baseline(&comparison, baseline, 1);
		explained->usually_waits = usually_waits(&inquiry->paths, baseline);
		explained->causes = comparison_finish(&comparison);
	}
}

static found_call_vec choose(struct inquiry *inquiry, const struct choice *choice, const struct question *question)
{
	found_call_vec calls = {0};
	if (question->stalls)
		return stalls_find_calls(inquiry->trace, question);
	if (question->is_about_tail)
		return choice_tail(choice, &inquiry->tail.count);
	if (question->has_id && choice->has_found_id)
		VEC_PUSH(&calls, choice->by_id);
	if (question->has_id)
		return calls;
	return question->functions ? choice_slowest(choice, question->most)
				   : choice_standouts(choice, question->most + SPARE_STANDOUTS);
}

// A delay that is far smaller than the worst says less than another call that the worst delayed.
static void keep_one_for_each_delay(struct inquiry *inquiry, size_t most)
{
	echoes_order(&inquiry->calls, &inquiry->history, &inquiry->paths);
	size_t kept = 0;
	uint64_t worst_ns = inquiry->calls.count ? inquiry->calls.items[0].call.duration_ns : 0;
	VEC_EACH(explained, &inquiry->calls) {
		if (kept < most && explained->call.duration_ns >= worst_ns / LEAST_PART_OF_WORST)
			inquiry->calls.items[kept++] = *explained;
		else
			VEC_FREE(&explained->causes);
	}
	inquiry->calls.count = kept;
}

struct error *inquiry_init(struct inquiry *inquiry, struct trace *trace, struct filter *filter,
			   const struct question *question)
{
	*inquiry = (struct inquiry){.trace = trace};
	history_init(&inquiry->history, trace);
	AUTO_FREE bool *wanted = question->functions ? filter_match_functions(question->functions, trace) : NULL;
	AUTO(choice_deinit) struct choice choice;
	choice_init(&choice, trace);
	choice.wanted = wanted;
	choice.most = question->is_about_tail ? MOST_CALLS_EXPLAINED : MAX(question->most, 1);
	choice.most += question->functions || question->has_id ? 0 : SPARE_CALLS_OF_FUNCTION;
	choice.takes_unfinished = question->functions && !question->is_about_tail;
	choice.wants_id = question->has_id;
	choice.wanted_id = question->id;
	TRY(read_trace(inquiry, &choice, filter));
	if (question->has_id && !choice.has_found_id)
		return error_create("%s has no call with the id %" PRId64 "; " WHERE_IDS_ARE, trace->path,
				    question->id);

	AUTO_VEC found_call_vec calls = choose(inquiry, &choice, question);
	AUTO(baselines_deinit) baseline_vec baselines = {0};
	VEC_EACH(call, &calls)
		add_call(inquiry, &choice, call, &baselines);
	if (inquiry->paths.pieces.count >= MOST_PIECES)
		return error_create(
			"the paths of those calls have more than %s pieces; ask about shorter or fewer calls",
			label_count(MOST_PIECES).text);
	struct activity *activity = activity_read(&inquiry->history, &inquiry->paths);
	struct comparison empty = {.history = &inquiry->history, .paths = &inquiry->paths, .activity = activity};
	if (question->is_about_tail)
		compare_tail(inquiry, empty, &baselines);
	else
		compare_each(inquiry, empty, &baselines);
	if (question->stalls)
		echoes_order(&inquiry->calls, &inquiry->history, &inquiry->paths);
	else if (!question->functions && !question->has_id)
		keep_one_for_each_delay(inquiry, question->most);
	activity_sum_up(activity, &inquiry->paths);
	activity_destroy(activity);
	return NULL;
}

void inquiry_deinit(struct inquiry *inquiry)
{
	VEC_EACH(explained, &inquiry->calls)
		VEC_FREE(&explained->causes);
	VEC_FREE(&inquiry->calls);
	VEC_FREE(&inquiry->tail.causes);
	paths_deinit(&inquiry->paths);
	history_deinit(&inquiry->history);
}
