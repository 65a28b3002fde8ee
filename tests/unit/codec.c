// Whatever events are encoded, the same ones are decoded.
#include "sample_trace.h"

struct recipe {
	uint64_t seed;
	uint32_t threads, functions;
	size_t events;
	uint32_t longest_run;
	uint32_t runs_per_flush; // on average; 0 leaves it to the encoder
	unsigned sp_bits, delta_bits;
};

// The writer and the checker each have one, with the same seed, so the events need not be kept.
struct source {
	const struct recipe *recipe;
	struct random random;
	struct event *last; // for each thread
};

struct run_choice {
	uint32_t thread, length;
	bool starts_round, flushes;
};

struct extremes {
	size_t chunks, most_shapes, escaped_shapes;
};

static struct run_choice choose_run(struct source *source)
{
	const struct recipe *recipe = source->recipe;
	struct run_choice run = {.thread = random_below(&source->random, recipe->threads)};
	run.length = random_below(&source->random, 8) ? random_below(&source->random, recipe->longest_run) + 1
						      : recipe->longest_run;
	run.starts_round = !random_below(&source->random, 4);
	run.flushes = recipe->runs_per_flush && !random_below(&source->random, recipe->runs_per_flush);
	return run;
}

static struct event choose_event(struct source *source, struct event last)
{
	struct random *random = &source->random;
	struct event event = {.kind = random_below(random, EVENT_TAIL_BLIND + 2)};
	if (event.kind > EVENT_TAIL_BLIND) {
		event.kind = FIRST_EVENT_WITH_VALUE + random_below(random, EVENT_SUSPEND + 1 - FIRST_EVENT_WITH_VALUE);
		event.value = random_magnitude(random, 64);
	}
	event.detail = random_below(random, event.kind == EVENT_ENTER ? source->recipe->functions : 2);
	uint32_t change = (uint32_t)random_magnitude(random, source->recipe->sp_bits);
	event.sp = random_below(random, 2) ? last.sp + change : last.sp - change;
	event.time_ns = last.time_ns + random_magnitude(random, source->recipe->delta_bits);
	return event;
}

static struct trace *encode(const struct recipe *recipe)
{
	AUTO_FREE struct event *lasts = NEW_ARRAY(struct event, recipe->threads);
	struct source source = {recipe, {recipe->seed}, lasts};
	struct encoder encoder;
	sample_begin(&encoder, recipe->threads, recipe->functions);
	for (size_t done = 0; done < recipe->events;) {
		struct run_choice run = choose_run(&source);
		struct event *last = &source.last[run.thread], before = *last;
		if (run.starts_round)
			encoder_begin_round(&encoder);
		if (run.flushes)
			encoder_flush(&encoder);
		encoder_begin_run(&encoder);
		for (uint32_t i = 0; i < run.length; i++, done++)
			sample_add(&encoder, last, choose_event(&source, *last));
		encoder_end_run(&encoder, run.thread, before.time_ns, before.sp);
	}
	return sample_finish(&encoder);
}

static void check_run(struct source *source, const struct event_chunk *chunk, struct event_run *run)
{
	struct run_choice choice = choose_run(source);
	assert_int_equal(run->thread, choice.thread);
	assert_int_equal(run->starts_round, choice.starts_round);
	assert_int_equal(run->end - run->next, choice.length);
	for (struct event *expected = &source->last[choice.thread]; run->next < run->end;) {
		*expected = choose_event(source, *expected);
		struct event event = event_run_next(chunk, run);
		assert_int_equal(event.kind, expected->kind);
		assert_int_equal(event.detail, expected->detail);
		assert_int_equal(event.sp, expected->sp);
		assert_int_equal(event.time_ns, expected->time_ns);
		assert_int_equal(event.value, expected->value);
	}
	assert_false(run->extras.failed || cursor_left(&run->extras));
}

static struct extremes round_trip(struct recipe recipe)
{
	struct trace *trace = encode(&recipe);
	AUTO_FREE struct event *lasts = NEW_ARRAY(struct event, recipe.threads);
	struct source source = {&recipe, {recipe.seed}, lasts};
	AUTO(event_chunk_deinit) struct event_chunk chunk = {0};
	struct extremes extremes = {trace->event_chunks.count};
	size_t events = 0;
	for (size_t i = 0; i < trace->event_chunks.count; i++) {
		assert_true(event_chunk_load(&chunk, trace, i));
		extremes.most_shapes = MAX(extremes.most_shapes, chunk.shapes.count);
		VEC_EACH(run, &chunk.runs) {
			events += run->end - run->next;
			for (size_t at = run->next; at < run->end; at++)
				extremes.escaped_shapes += chunk.symbols[at] == SYMBOL_ESCAPE;
			check_run(&source, &chunk, run);
		}
	}
	assert_true(events >= recipe.events);
	assert_null(trace->damage);
	trace_destroy(trace);
	return extremes;
}

TEST(many_small_traces)
{
	for (uint32_t seed = 1; seed <= 50; seed++)
		round_trip(
			(struct recipe){seed, seed, seed * seed, 40 * seed, seed, seed % 8, seed % 32 + 1, seed + 2});
}

TEST(many_threads_and_chunks)
{
	assert_true(round_trip((struct recipe){1, 20000, 100, 100000, 4, 200, 8, 12}).chunks > 100);
}

TEST(more_shapes_than_symbols)
{
	struct extremes extremes = round_trip((struct recipe){2, 3, 70000, 200000, ENCODER_MAX_RUN, 0, 32, 40});
	assert_int_equal(extremes.most_shapes, SYMBOL_ESCAPE);
	assert_true(extremes.escaped_shapes > 10000);
}

TEST(a_chunk_splits_when_its_events_are_full)
{
	// A new round ends a chunk that is nearly half full.
	assert_int_equal(round_trip((struct recipe){3, 2, 4, MAX_CHUNK_EVENTS + 1, ENCODER_MAX_RUN, 0, 2, 8}).chunks,
			 3);
}

TEST(a_chunk_splits_when_its_extras_are_full)
{
	assert_true(round_trip((struct recipe){4, 64, 70000, MAX_CHUNK_EVENTS * 3 / 4, 512, 0, 32, 52}).chunks > 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(many_small_traces),
		cmocka_unit_test(many_threads_and_chunks),
		cmocka_unit_test(more_shapes_than_symbols),
		cmocka_unit_test(a_chunk_splits_when_its_events_are_full),
		cmocka_unit_test(a_chunk_splits_when_its_extras_are_full),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
