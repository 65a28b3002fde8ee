// Samples joined to calls, and functions that are demoted and promoted, in traces that are written event by event.
#include <math.h>

#include "sample_trace.h"

#include "analysis/profile.h"
#include "model/live.h"
#include "present/folded.h"

// A function is named by a letter, and a stack by its letters, outermost first. ? is unknown code.
enum {
	FUNCTIONS = 26,
	FRAME_SIZE = 16,
	PERIOD_NS = 1000000,
	PROBE_NS = 10,
};

struct story {
	struct encoder encoder;
	struct event last;
	uint64_t time_ns;
};

static void begin(struct story *story)
{
	struct trace_writer *writer;
	*story = (struct story){.time_ns = 1};
	assert_null(trace_writer_create(SAMPLE_PATH, &writer));
	trace_writer_commit(writer);
	trace_write_start(writer, &(struct trace_start){
					  .probe_cost_ps = PROBE_NS * 1000,
					  .probe_error_ps = PROBE_NS * 1000,
					  .version = "",
					  .host = "",
					  .command = "",
					  .sample_source = SAMPLED_BY_PERF,
					  .sample_hz = NS_PER_S / PERIOD_NS,
				  });
	trace_write_thread(writer, trace_write_process(writer, 1, 0, "", ORIGIN_NEW), 1);
	uint32_t module = trace_write_module(writer, "", "", false);
	for (uint32_t i = 0; i < FUNCTIONS; i++) {
		char name[] = {(char)('a' + i), 0};
		trace_write_function(writer, module, i, FUNCTION_IS_TRACED, &(string_vec){(char *[]){name}, 1});
	}
	encoder_init(&story->encoder, writer);
}

static void add(struct story *story, struct event event)
{
	struct shape shape = {event.kind, event.detail, event.sp - story->last.sp};
	encoder_begin_round(&story->encoder);
	encoder_begin_run(&story->encoder);
	encoder_add_event(&story->encoder, shape, story->time_ns - story->last.time_ns, event.value, event.more);
	encoder_end_run(&story->encoder, 0, story->last.time_ns, story->last.sp);
	story->last = (struct event){.sp = event.sp, .time_ns = story->time_ns};
}

static void probe(struct story *story, enum event_kind kind, char function, uint32_t depth)
{
	story->time_ns += PROBE_NS;
	add(story, (struct event){.kind = kind, .detail = function ? function - 'a' : 0, .sp = -depth * FRAME_SIZE});
}

static void enter(struct story *story, char function, uint32_t depth)
{
	probe(story, EVENT_ENTER, function, depth);
}

static void leave(struct story *story, uint32_t depth)
{
	probe(story, EVENT_EXIT, 0, depth);
}

// Its stack pointer is above every call's.
static void sample(struct story *story, const char *stack, unsigned flags)
{
	uint32_t frame = 0;
	for (; *stack; stack++)
		frame = trace_write_frame(story->encoder.writer, frame, *stack == '?' ? 0 : *stack - 'a' + 1, 0) + 1;
	AUTO_VEC byte_vec more = {0};
	bytes_uleb(&more, frame);
	add(story, (struct event){
			   .kind = EVENT_SAMPLE,
			   .detail = flags,
			   .sp = FRAME_SIZE,
			   .value = PERIOD_NS,
			   .more = cursor_over(more.items, more.count),
		   });
}

static void demote(struct story *story, char function, enum demotion to)
{
	trace_write_demotion(
		story->encoder.writer,
		&(struct trace_demotion){.time_ns = ++story->time_ns, .function = function - 'a', .to = to});
}

static void assert_stacks(struct trace *trace, struct filter *filter, const char *expected)
{
	AUTO(tree_deinit) struct tree tree;
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	tree_init(&tree, trace, filter);
	folded_write(out, trace, &tree, FOLDED_SAMPLES);
	fclose(out);
	assert_string_equal(text, expected);
}

static void end_with_stacks(struct story *story, const char *expected)
{
	struct trace *trace = sample_finish(&story->encoder);
	assert_stacks(trace, &FILTER_EVERYTHING, expected);
	trace_destroy(trace);
}

static const struct function_totals *row_of(const struct profile *profile, char function)
{
	VEC_EACH(row, &profile->rows)
		if (row->function == (uint32_t)(function - 'a'))
			return row;
	fail_msg("%c has no row", function);
	return NULL;
}

TEST(frames_go_under_the_innermost_call)
{
	struct story story;
	begin(&story);
	sample(&story, "xy", SAMPLE_WHOLE);
	enter(&story, 'a', 1);
	enter(&story, 'b', 2);
	sample(&story, "axb", SAMPLE_WHOLE);
	sample(&story, "bxbc", 0);
	sample(&story, "de", 0);
	sample(&story, "ab", SAMPLE_LATE);
	sample(&story, "bz", SAMPLE_LATE);
	sample(&story, "b??f??", 0);
	sample(&story, "bg?", SAMPLE_IN_KERNEL);
	sample(&story, "", 0);
	sample(&story, "", SAMPLE_IN_WEFT);
	end_with_stacks(&story, "x;y 1\na;b 2\na;b;c 1\na;b;d;e 1\nb;z 1\n"
				"a;b;[unknown] 1\na;b;[unknown];f;[unknown] 1\na;b;g;[kernel] 1\n");
}

TEST(a_total_counts_a_sample_once)
{
	struct story story;
	begin(&story);
	enter(&story, 'a', 1);
	enter(&story, 'b', 2);
	enter(&story, 'b', 3);
	sample(&story, "xbxbcc", 0);
	sample(&story, "", SAMPLE_IN_WEFT);
	struct trace *trace = sample_finish(&story.encoder);
	AUTO(profile_deinit) struct profile profile;
	profile_init(&profile, trace, &FILTER_EVERYTHING, false);
	assert_int_equal(profile.rows.count, 4);
	VEC_EACH(row, &profile.rows) {
		assert_int_equal(row->cpu->total.count, 1);
		assert_int_equal(row->cpu->own.count, row == row_of(&profile, 'c'));
	}
	assert_int_equal(profile.cpu.weft.ns, PERIOD_NS);
	trace_destroy(trace);
}

TEST(filters_move_a_sample_to_its_nearest_shown_caller)
{
	struct story story;
	begin(&story);
	enter(&story, 'a', 1);
	enter(&story, 'b', 2);
	story.time_ns = 1000;
	sample(&story, "axbc", SAMPLE_WHOLE);
	leave(&story, 2);
	story.time_ns = 2000;
	sample(&story, "ay", SAMPLE_WHOLE);
	struct trace *trace = sample_finish(&story.encoder);

	static const struct {
		const char *only, *never, *under, *stacks;
		uint64_t from_ns;
	} cases[] = {
		{.never = "c", .stacks = "a;b 1\na;y 1\n"}, {.never = "[bc]", .stacks = "a;x 1\na;y 1\n"},
		{.only = "x", .stacks = "x 1\n"},           {.under = "b", .stacks = "b;c 1\n"},
		{.under = "x", .stacks = "x;b;c 1\n"},      {.from_ns = 500, .stacks = "a;b;c 1\na;y 1\n"},
		{.from_ns = 1500, .stacks = "a;y 1\n"},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(filter_deinit) struct filter filter = FILTER_EVERYTHING;
		filter.from_ns = cases[i].from_ns;
		if (cases[i].only)
			patterns_add(&filter.only, cases[i].only);
		if (cases[i].never)
			patterns_add(&filter.never, cases[i].never);
		if (cases[i].under)
			patterns_add(&filter.under, cases[i].under);
		assert_stacks(trace, &filter, cases[i].stacks);
	}
	trace_destroy(trace);
}

TEST(a_sample_costs_no_probe_and_ends_no_tail_call)
{
	struct story story;
	begin(&story);
	enter(&story, 'a', 1);
	story.time_ns += 100;
	enter(&story, 'b', 2);
	probe(&story, EVENT_TAIL, 0, 2);
	story.time_ns += 500;
	sample(&story, "ac", SAMPLE_WHOLE);
	story.time_ns += 500;
	leave(&story, 2);
	struct trace *trace = sample_finish(&story.encoder);
	assert_stacks(trace, &FILTER_EVERYTHING, "a;b;c 1\n");
	AUTO(profile_deinit) struct profile profile;
	profile_init(&profile, trace, &FILTER_EVERYTHING, false);
	const struct function_totals *b = row_of(&profile, 'b');
	assert_int_equal(b->outcomes[OUTCOME_RETURNED], 1);
	assert_int_equal(b->events, 2);
	assert_int_equal(b->total_ns, 1000);
	assert_int_equal(b->elapsed_ns, 1000 + 2 * PROBE_NS);
	assert_int_equal(b->max_elapsed_ns, b->elapsed_ns);
	trace_destroy(trace);
}

TEST(samples_tell_whether_a_demoted_call_goes_on)
{
	struct story story;
	begin(&story);
	enter(&story, 'a', 1);
	enter(&story, 'b', 2);
	story.time_ns += NS_PER_S;
	enter(&story, 'c', 3);
	demote(&story, 'b', DEMOTED_TO_UNPATCHED);
	demote(&story, 'c', DEMOTED_TO_UNPATCHED);
	sample(&story, "abx", SAMPLE_WHOLE);
	sample(&story, "ay", SAMPLE_WHOLE);
	end_with_stacks(&story, "a;b;x 1\na;y 1\n");
}

TEST(a_promoted_function_is_timed_again)
{
	struct story story;
	begin(&story);
	enter(&story, 'a', 1);
	story.time_ns += 100;
	for (int round = 0; round < 3; round++) {
		enter(&story, 'b', 2);
		story.time_ns += 100;
		leave(&story, 2);
		// This call ends unseen, and the thread has no event until another's exit, after the promotion.
		enter(&story, 'b', 2);
		demote(&story, 'b', DEMOTED_TO_COUNTED);
		story.time_ns += 10000;
		demote(&story, 'b', DEMOTED_NOT);
		leave(&story, 2);
	}
	leave(&story, 1);
	struct trace *trace = sample_finish(&story.encoder);
	AUTO(profile_deinit) struct profile profile;
	profile_init(&profile, trace, &FILTER_EVERYTHING, false);
	const struct function_totals *b = row_of(&profile, 'b');
	assert_int_equal(b->outcomes[OUTCOME_RETURNED], 3);
	assert_int_equal(b->outcomes[OUTCOME_ESTIMATED], 3);
	assert_int_equal(b->total_ns, 300);
	assert_int_equal(row_of(&profile, 'a')->outcomes[OUTCOME_RETURNED], 1);
	assert_int_equal(trace->functions.items[b->function].demoted, DEMOTED_TO_COUNTED);
	trace_destroy(trace);
}

TEST(a_demotion_may_fall_within_a_run_of_events)
{
	struct story story;
	begin(&story);
	struct encoder *encoder = &story.encoder;
	const uint32_t down = -(uint32_t)FRAME_SIZE;
	// The first calls get the walk going. Then b is demoted during the pause, returns unseen, and c follows it.
	const struct {
		struct shape shape;
		uint64_t delta_ns;
	} steps[] = {
		{{EVENT_ENTER, 'x' - 'a', down}, 100},
		{{EVENT_ENTER, 'y' - 'a', down}, 100},
		{{EVENT_ENTER, 'b' - 'a', down}, 100},
		{{EVENT_ENTER, 'c' - 'a', 0}, 100000},
		{{EVENT_EXIT, 0, 0}, 100},
	};
	story.time_ns = 50000;
	demote(&story, 'b', DEMOTED_TO_UNPATCHED);
	encoder_begin_round(encoder);
	encoder_begin_run(encoder);
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		encoder_add_event(encoder, steps[i].shape, steps[i].delta_ns, 0, (struct cursor){0});
	encoder_end_run(encoder, 0, 0, 0);
	struct trace *trace = sample_finish(encoder);
	AUTO(profile_deinit) struct profile profile;
	profile_init(&profile, trace, &FILTER_EVERYTHING, false);
	assert_int_equal(row_of(&profile, 'b')->outcomes[OUTCOME_RETURNED], 0);
	assert_int_equal(row_of(&profile, 'b')->outcomes[OUTCOME_ESTIMATED], 1);
	assert_int_equal(row_of(&profile, 'c')->outcomes[OUTCOME_RETURNED], 1);
	trace_destroy(trace);
}

// b lasts 5 ms by the clock until it is demoted. It is taken to go on only if that time was its own.
TEST(a_window_agrees_on_whether_a_demoted_call_goes_on)
{
	const uint64_t spent_ns = 5 * NS_PER_MS;
	enum {
		IN_ITSELF,
		IN_PROBES,
		IN_STALL,
		WAYS
	};
	for (int way = 0; way < WAYS; way++) {
		struct story story;
		begin(&story);
		enter(&story, 'a', 1);
		enter(&story, 'b', 2);
		for (uint64_t i = 0; way == IN_PROBES && i < spent_ns / PROBE_NS / 2; i++) {
			enter(&story, 'c', 3);
			leave(&story, 3);
		}
		story.time_ns += way == IN_PROBES ? 0 : spent_ns;
		if (way == IN_STALL)
			add(&story, (struct event){.kind = EVENT_STALL, .sp = story.last.sp, .value = spent_ns});
		enter(&story, 'c', 3);
		uint64_t before_ns = story.time_ns;
		leave(&story, 3);
		demote(&story, 'b', DEMOTED_TO_UNPATCHED);
		enter(&story, 'c', 3);
		leave(&story, 3);
		uint64_t starts_ns[] = {0, before_ns, story.time_ns};
		story.time_ns += spent_ns;
		enter(&story, 'c', 3);
		leave(&story, 3);
		leave(&story, 1);
		struct trace *trace = sample_finish(&story.encoder);
		for (size_t i = 0; i < ARRAY_SIZE(starts_ns); i++) {
			struct filter window = {.from_ns = starts_ns[i], .to_ns = UINT64_MAX};
			AUTO(profile_deinit) struct profile profile;
			profile_init(&profile, trace, &window, false);
			assert_int_equal(row_of(&profile, 'a')->self_ns < spent_ns / 2, way == IN_ITSELF);
		}
		trace_destroy(trace);
	}
}

// At depth 1 the call has been open through a demotion, and at depth 2 it began after that was over.
TEST(a_checkpoint_tells_which_calls_a_demotion_met)
{
	for (uint32_t depth = 1; depth <= 2; depth++) {
		struct story story;
		struct trace outline = {0};
		VEC_EXTEND_TO(&outline.functions, FUNCTIONS);
		VEC_EXTEND_TO(&outline.processes, 1);
		VEC_EXTEND_TO(&outline.threads, 1);
		struct call_visitor nobody = {0};
		struct live_walk *live = live_walk_create(&outline, &nobody);
		begin(&story);
		if (depth == 1)
			enter(&story, 'b', depth);
		for (int to = DEMOTED_TO_COUNTED; to >= DEMOTED_NOT; to--) {
			demote(&story, 'b', to);
			VEC_PUSH(&outline.demotions,
				 (struct trace_demotion){.time_ns = story.time_ns, .function = 1, .to = (uint32_t)to});
		}
		if (depth == 2)
			enter(&story, 'b', depth);
		live_walk_event(live, 0, &(struct event){EVENT_ENTER, 1, story.last.sp, .time_ns = story.last.time_ns});

		AUTO_VEC byte_vec saved = {0};
		live_walk_save(live, &saved, NULL);
		encoder_flush(&story.encoder);
		// A walk among demotions starts from the last but one.
		for (int i = 0; i < 2; i++)
			trace_write_checkpoint(story.encoder.writer, story.time_ns, &saved, NULL);
		struct filter later = {.from_ns = story.time_ns + 1, .to_ns = UINT64_MAX};
		story.time_ns += 100;
		leave(&story, depth);
		struct trace *trace = sample_finish(&story.encoder);
		AUTO(profile_deinit) struct profile profile;
		profile_init(&profile, trace, &later, false);
		assert_int_equal(row_of(&profile, 'b')->outcomes[depth == 1 ? OUTCOME_ESTIMATED : OUTCOME_RETURNED], 1);

		trace_destroy(trace);
		live_walk_destroy(live);
		VEC_FREE(&outline.functions);
		VEC_FREE(&outline.processes);
		VEC_FREE(&outline.threads);
		VEC_FREE(&outline.demotions);
	}
}

// Samples come at the period, so `count` of them stand for the time that passes.
static void run(struct story *story, const char *stack, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		story->time_ns += PERIOD_NS;
		sample(story, stack, 0);
	}
}

TEST(each_function_gets_the_better_of_probes_and_samples)
{
	struct story story;
	begin(&story);
	// A long call, whose probes know it to the nanosecond.
	enter(&story, 'l', 1);
	run(&story, "l", 400);
	story.time_ns += PERIOD_NS / 2;
	leave(&story, 1);
	// One that mostly sleeps.
	enter(&story, 's', 1);
	run(&story, "s", 10);
	story.time_ns += NS_PER_S;
	leave(&story, 1);
	// One whose time is nearly all an untraced callee's.
	enter(&story, 'w', 1);
	run(&story, "wx", 100);
	leave(&story, 1);
	struct trace *trace = sample_finish(&story.encoder);
	AUTO(profile_deinit) struct profile profile;
	profile_init(&profile, trace, &FILTER_EVERYTHING, false);
	assert_in_range(row_of(&profile, 'l')->cpu->best_self.ns, 400.4 * PERIOD_NS, 400.5 * PERIOD_NS);
	assert_in_range(row_of(&profile, 'l')->cpu->best_self.error_ns, 1, 4 * PERIOD_NS);
	assert_int_equal(row_of(&profile, 's')->cpu->best_self.ns, 10 * PERIOD_NS);
	assert_int_equal(row_of(&profile, 'w')->cpu->best_self.ns, 0);
	assert_int_equal(row_of(&profile, 'w')->cpu->best_total.ns, 100 * PERIOD_NS);
	assert_int_equal(row_of(&profile, 'x')->cpu->best_self.ns, 100 * PERIOD_NS);
	trace_destroy(trace);
}

TEST(samples_correct_a_tiny_function)
{
	struct function_cpu cpu = {0};
	for (int i = 0; i < 100; i++) {
		tally_add(&cpu.own, PERIOD_NS);
		tally_add(&cpu.total, PERIOD_NS);
	}
	struct probed_time probed = {.ns = 20 * PERIOD_NS, .error_ns = 500 * PERIOD_NS};
	function_cpu_conclude(&cpu, &probed, PERIOD_NS, 0);
	assert_in_range(cpu.best_self.ns, 99 * PERIOD_NS, 100 * PERIOD_NS);
	assert_in_range(cpu.best_self.error_ns, 20 * PERIOD_NS, 22 * PERIOD_NS);
}

// Over the whole Poisson distribution, for a function that probes see asleep for none, some or much of the time.
TEST(an_error_holds_about_19_times_in_20)
{
	static const double sleeps[] = {-1, 0, 0.1, 0.3, 1, 10}; // as a part of its CPU time; the first has no probes
	for (size_t i = 0; i < ARRAY_SIZE(sleeps); i++) {
		for (int step = 0; step < 29; step++) {
			double mean = 0.25 * pow(1.3, step);
			double held = 0;
			struct function_cpu cpu = {0};
			struct probed_time probed = {.ns = (uint64_t)(mean * (1 + sleeps[i]) * PERIOD_NS)};
			for (unsigned count = 0; count < 1000; count++) {
				function_cpu_conclude(&cpu, sleeps[i] < 0 ? NULL : &probed, PERIOD_NS,
						      (uint64_t)(mean * fmax(sleeps[i], 0) * PERIOD_NS));
				if (fabs((double)cpu.best_self.ns - mean * PERIOD_NS) <= (double)cpu.best_self.error_ns)
					held += exp(count * log(mean) - mean - lgamma(count + 1));
				tally_add(&cpu.own, PERIOD_NS);
				tally_add(&cpu.total, PERIOD_NS);
			}
			if (held < 0.92)
				fail_msg("%g samples, asleep for %g: the error holds for %g", mean, sleeps[i], held);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(frames_go_under_the_innermost_call),
		cmocka_unit_test(a_total_counts_a_sample_once),
		cmocka_unit_test(filters_move_a_sample_to_its_nearest_shown_caller),
		cmocka_unit_test(a_sample_costs_no_probe_and_ends_no_tail_call),
		cmocka_unit_test(samples_tell_whether_a_demoted_call_goes_on),
		cmocka_unit_test(a_promoted_function_is_timed_again),
		cmocka_unit_test(a_demotion_may_fall_within_a_run_of_events),
		cmocka_unit_test(a_window_agrees_on_whether_a_demoted_call_goes_on),
		cmocka_unit_test(a_checkpoint_tells_which_calls_a_demotion_met),
		cmocka_unit_test(each_function_gets_the_better_of_probes_and_samples),
		cmocka_unit_test(samples_correct_a_tiny_function),
		cmocka_unit_test(an_error_holds_about_19_times_in_20),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
