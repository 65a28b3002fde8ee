// The calls that are read from a random program's trace are those that it made: on any number of cores, from any
// checkpoint, and in any window.
#include "random_program.h"

#include <sched.h>

#include "model/checkpoint.h"
#include "model/pass.h"
#include "model/walk.h"

enum {
	SEEDS = 40,
	STEPS = 1200,
	WINDOWS_PER_SEED = 24,
};

static int cores = 1;

// Stands in for the C library's, so that walks split as they would on other machines.
int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *set)
{
	(void)pid;
	CPU_ZERO_S(size, set);
	for (int i = 0; i < cores; i++)
		CPU_SET_S((size_t)i, size, set);
	return 0;
}

struct reader {
	struct call_visitor visitor;
	known_call_vec calls;
	unsigned parts_joined;
};

static void leave(struct call_visitor *visitor, const struct call *call)
{
	const struct open_call *frame = call->frame;
	struct known_call seen = {
		.id = frame->id,
		.parent_id = frame > call->outermost ? frame[-1].id : 0,
		.function = call->function,
		.stack = call->stack,
		.depth = (uint32_t)(frame - call->outermost),
		.start_ns = frame->start_ns,
		.end_ns = frame->start_ns + call->duration_ns,
		.self_ns = call->self_ns,
		.parked_ns = call->parked_ns,
		.outcome = call->outcome,
		.recursive = call->recursive,
	};
	VEC_PUSH(&((struct reader *)visitor)->calls, seen);
}

static void on_event(struct call_visitor *visitor, const struct event_context *now)
{
	(void)visitor, (void)now;
}

static struct call_visitor *split(const struct call_visitor *visitor)
{
	struct reader *part = NEW(struct reader);
	part->visitor = *visitor;
	return &part->visitor;
}

static void merge(struct call_visitor *visitor, struct call_visitor *other, const int64_t *ids)
{
	struct reader *whole = (struct reader *)visitor;
	struct reader *part = (struct reader *)other;
	for (size_t i = 0; ids && i < part->calls.count; i++) {
		struct known_call call = part->calls.items[i];
		if (call.parent_id < 0)
			call.parent_id = ids[-1 - call.parent_id];
		VEC_PUSH(&whole->calls, call);
	}
	whole->parts_joined += ids != NULL;
	VEC_FREE(&part->calls);
	free(part);
}

static int compare_ids(const void *a, const void *b)
{
	return COMPARE(((const struct known_call *)a)->id, ((const struct known_call *)b)->id);
}

static void check_place(const struct known_call *seen, const struct known_call *made)
{
	assert_int_equal(seen->function, made->function);
	assert_int_equal(seen->stack, made->stack);
	assert_int_equal(seen->depth, made->depth);
	assert_int_equal(seen->recursive, made->recursive);
}

static void check_call(const struct known_call *seen, const struct known_call *made)
{
	check_place(seen, made);
	assert_int_equal(seen->id, made->id);
	assert_int_equal(seen->parent_id, made->parent_id);
	assert_int_equal(seen->start_ns, made->start_ns);
	assert_int_equal(seen->end_ns, made->end_ns);
	assert_int_equal(seen->self_ns, made->self_ns);
	assert_int_equal(seen->parked_ns, made->parked_ns);
	assert_int_equal(seen->outcome, made->outcome);
}

// Returns how many parts were read apart and joined.
static unsigned check_whole(struct trace *trace, const known_call_vec *made, bool in_time_order)
{
	struct reader reader = {{.leave = leave, .in_time_order = in_time_order, .split = split, .merge = merge}};
	calls_walk(trace, &FILTER_EVERYTHING, &reader.visitor);
	assert_null(trace->damage);
	assert_int_equal(reader.calls.count, made->count);
	VEC_SORT(&reader.calls, compare_ids);
	for (size_t i = 0; i < made->count; i++)
		check_call(&reader.calls.items[i], &made->items[i]);
	VEC_FREE(&reader.calls);
	return reader.parts_joined;
}

TEST(the_whole_trace_on_any_number_of_cores)
{
	size_t outcomes[OUTCOME_COUNT] = {0};
	unsigned parts_joined = 0;
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		AUTO_VEC known_call_vec made = {0};
		struct trace *trace = random_program_run(seed, STEPS, &made);
		cores = 1;
		check_whole(trace, &made, true);
		for (cores = 1; cores <= 5; cores++)
			parts_joined += check_whole(trace, &made, false);
		VEC_EACH(call, &made)
			outcomes[call->outcome]++;
		trace_destroy(trace);
	}
	assert_true(parts_joined > 10 * SEEDS);
	for (size_t i = 0; i < OUTCOME_COUNT; i++)
		assert_true(outcomes[i] > SEEDS);
}

// A call that was open at a checkpoint has no id, and is the one that had its place as the window opened.
static const struct known_call *find_made(const known_call_vec *made, const struct known_call *seen, uint64_t from_ns)
{
	if (seen->id > 0)
		return bsearch(seen, made->items, made->count, sizeof(*seen), compare_ids);
	const struct known_call *found = NULL;
	VEC_EACH(call, made)
		if (call->stack == seen->stack && call->depth == seen->depth && call->start_ns < from_ns)
			found = call;
	return found;
}

static void check_cut(const struct known_call *seen, const struct known_call *made, const struct filter *window)
{
	check_place(seen, made);
	assert_true(made->start_ns <= window->to_ns);
	assert_int_equal(seen->start_ns, MAX(made->start_ns, window->from_ns));
	if (made->revealed_ns <= window->to_ns) {
		assert_true(made->end_ns >= window->from_ns);
		assert_int_equal(seen->end_ns, made->end_ns);
		assert_int_equal(seen->outcome, made->outcome);
		return;
	}
	assert_true(seen->end_ns <= window->to_ns);
	assert_true(made->parked_ns || seen->end_ns == window->to_ns || made->outcome != OUTCOME_RETURNED);
	if (made->outcome != OUTCOME_ESTIMATED)
		assert_int_equal(seen->outcome, OUTCOME_UNFINISHED);
}

static void check_window(struct trace *trace, const known_call_vec *made, struct filter window,
			 struct call_visitor visitor)
{
	struct reader reader = {visitor};
	calls_walk(trace, &window, &reader.visitor);
	AUTO_FREE bool *was_seen = NEW_ARRAY(bool, made->count);
	VEC_EACH(seen, &reader.calls) {
		const struct known_call *call = find_made(made, seen, window.from_ns);
		assert_non_null(call);
		assert_true(seen->id > 0 || !visitor.wants_beginnings);
		assert_false(was_seen[call - made->items]);
		was_seen[call - made->items] = true;
		check_cut(seen, call, &window);
	}
	VEC_EACH(call, made) {
		bool overlaps = call->start_ns <= window.to_ns && call->end_ns >= window.from_ns;
		bool spans_window = call->start_ns < window.from_ns && call->end_ns > window.to_ns;
		bool may_be_suspended = spans_window && call->parked_ns;
		if (overlaps && !may_be_suspended)
			assert_true(was_seen[call - made->items]);
	}
	VEC_FREE(&reader.calls);
}

// Half of the windows open just after a call has ended.
// Its tag for a call says which visitor it is, and the call's function and depth.
struct tagger {
	struct call_visitor visitor;
	uint32_t number;
	uint64_t calls;
	unsigned finishes;
};

static uint32_t tag_for(const struct tagger *tagger, uint32_t function, uint32_t depth)
{
	return (depth << 8 ^ function) << 2 | tagger->number;
}

static uint32_t tag_of_caller(const struct tagger *tagger, const struct call *call)
{
	return call->depth ? tag_for(tagger, call->frame[-1].function, call->depth - 1) : NO_INDEX;
}

static uint32_t give_tag(struct call_visitor *visitor, const struct call *call)
{
	const struct tagger *tagger = (struct tagger *)visitor;
	assert_int_equal(call->tag, tag_of_caller(tagger, call));
	return tag_for(tagger, call->function, call->depth);
}

static void check_tag(struct call_visitor *visitor, const struct call *call)
{
	struct tagger *tagger = (struct tagger *)visitor;
	assert_int_equal(call->tag, tag_for(tagger, call->function, call->depth));
	assert_int_equal(call->caller_tag, tag_of_caller(tagger, call));
	tagger->calls++;
}

static void count_finish(struct call_visitor *visitor, const struct walk_summary *summary)
{
	assert_false(summary->stopped_early);
	((struct tagger *)visitor)->finishes++;
}

static struct call_visitor *split_tagger(const struct call_visitor *visitor)
{
	struct tagger *part = NEW(struct tagger);
	*part = (struct tagger){.visitor = *visitor, .number = ((const struct tagger *)visitor)->number};
	return &part->visitor;
}

static void merge_tagger(struct call_visitor *visitor, struct call_visitor *part, const int64_t *ids)
{
	if (ids)
		((struct tagger *)visitor)->calls += ((struct tagger *)part)->calls;
	free(part);
}

enum {
	MOST_TAGGERS = 3,
};

static void check_pass(struct trace *trace, const known_call_vec *made, uint32_t tagger_count, bool in_parts)
{
	struct filter filter = FILTER_EVERYTHING;
	struct pass pass = {.trace = trace, .filter = &filter};
	struct reader reader = {.visitor = {.leave = leave, .split = in_parts ? split : NULL, .merge = merge}};
	struct tagger taggers[MOST_TAGGERS];
	pass_add(&pass, &reader.visitor);
	for (uint32_t i = 0; i < tagger_count; i++) {
		struct call_visitor visitor = {
			.enter = give_tag,
			.leave = check_tag,
			.finish = count_finish,
			.split = in_parts ? split_tagger : NULL,
			.merge = merge_tagger,
		};
		taggers[i] = (struct tagger){.visitor = visitor, .number = i};
		pass_add(&pass, &taggers[i].visitor);
	}
	pass_run(&pass);

	for (uint32_t i = 0; i < tagger_count; i++) {
		assert_int_equal(taggers[i].calls, made->count);
		assert_int_equal(taggers[i].finishes, 1);
	}
	assert_int_equal(reader.calls.count, made->count);
	VEC_SORT(&reader.calls, compare_ids);
	for (size_t i = 0; i < made->count; i++)
		check_call(&reader.calls.items[i], &made->items[i]);
	VEC_FREE(&reader.calls);
}

TEST(visitors_that_share_a_walk_each_keep_their_own_tags)
{
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		AUTO_VEC known_call_vec made = {0};
		struct trace *trace = random_program_run(seed, STEPS, &made);
		uint32_t tagger_count = 1 + seed % MOST_TAGGERS;
		check_pass(trace, &made, tagger_count, false);
		check_pass(trace, &made, tagger_count, true);
		trace_destroy(trace);
	}
}

static struct filter choose_window(struct random *random, const known_call_vec *made)
{
	uint64_t from_ns = made->items[random_below(random, made->count)].end_ns + 1;
	if (random_below(random, 2))
		from_ns = 1 + random_below(random, VEC_LAST(made).start_ns);
	return (struct filter){.from_ns = from_ns, .to_ns = from_ns + 1 + random_magnitude(random, 18)};
}

TEST(any_window_from_its_checkpoint_or_from_the_start)
{
	const struct call_visitor visitors[] = {
		{.leave = leave},
		{.leave = leave, .in_time_order = true},
		{.leave = leave, .wants_beginnings = true},
		{.leave = leave, .on_event = on_event},
	};
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		AUTO_VEC known_call_vec made = {0};
		struct trace *trace = random_program_run(seed, STEPS, &made);
		struct random random = {seed};
		assert_true(trace->checkpoints.count > 0);
		for (int i = 0; i < WINDOWS_PER_SEED; i++) {
			struct filter window = choose_window(&random, &made);
			for (size_t j = 0; j < ARRAY_SIZE(visitors); j++)
				check_window(trace, &made, window, visitors[j]);
		}
		trace_destroy(trace);
	}
}

static uint32_t count_calls_open_at(const known_call_vec *made, uint64_t time_ns)
{
	uint32_t count = 0;
	VEC_EACH(call, made) {
		bool is_never_closed = call->end_ns <= time_ns && call->stays_suspended;
		count += call->start_ns <= time_ns && (call->revealed_ns > time_ns || is_never_closed);
	}
	return count;
}

TEST(a_checkpoint_holds_the_open_calls_and_is_saved_as_it_was_loaded)
{
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		AUTO_VEC known_call_vec made = {0};
		struct trace *trace = random_program_run(seed, STEPS, &made);
		AUTO(chunk_columns_deinit) struct chunk_columns written = {0};
		VEC_EACH(place, &trace->checkpoints) {
			struct filter filter = FILTER_EVERYTHING;
			struct call_visitor nobody = {0};
			struct walk walk;
			walk_init(&walk, trace, &filter, &nobody);
			assert_true(checkpoint_load(&walk, place));
			AUTO_VEC placed_stack_vec stacks = walk_list_stacks(&walk);
			size_t open_calls = 0;
			VEC_EACH(placed, &stacks)
				open_calls += placed->stack->calls.count;
			assert_int_equal(open_calls, count_calls_open_at(&made, place->time_ns));
			AUTO_VEC byte_vec saved = {0};
			checkpoint_save(&walk, &saved, NULL);
			walk_discard(&walk);
			assert_true(trace_read_columns(trace, &place->chunk, 2, &written));
			assert_int_equal(saved.count, written.columns[1].count);
			assert_memory_equal(saved.items, written.columns[1].items, saved.count);
		}
		trace_destroy(trace);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_whole_trace_on_any_number_of_cores),
		cmocka_unit_test(visitors_that_share_a_walk_each_keep_their_own_tags),
		cmocka_unit_test(any_window_from_its_checkpoint_or_from_the_start),
		cmocka_unit_test(a_checkpoint_holds_the_open_calls_and_is_saved_as_it_was_loaded),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
