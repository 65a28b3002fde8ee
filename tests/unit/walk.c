// Walks over traces that are written event by event. One that stands for very deep stacks takes time in proportion to
// its events, or stops and says why.
#include "sample_trace.h"

#include "analysis/profile.h"

enum {
	DEPTH = 300000,
	FRAME_SIZE = 16
};

struct sample {
	struct encoder encoder;
	struct event last[2]; // for each thread
	uint64_t time_ns;
};

static void add(struct sample *sample, uint32_t thread, enum event_kind kind, uint32_t function, uint32_t depth)
{
	struct event before = sample->last[thread];
	encoder_begin_round(&sample->encoder);
	encoder_begin_run(&sample->encoder);
	sample_add(&sample->encoder, &sample->last[thread],
		   (struct event){kind, function, -depth * FRAME_SIZE, ++sample->time_ns, 1});
	encoder_end_run(&sample->encoder, thread, before.time_ns, before.sp);
}

// Thread n goes deep into function n.
static void begin_deep(struct sample *sample, uint32_t threads)
{
	*sample = (struct sample){0};
	sample_begin(&sample->encoder, threads, 2);
	for (uint32_t thread = 0; thread < threads; thread++)
		for (uint32_t depth = 0; depth < DEPTH; depth++)
			add(sample, thread, EVENT_ENTER, thread, depth);
}

static struct trace *finish(struct sample *sample, struct profile *profile)
{
	struct trace *trace = sample_finish(&sample->encoder);
	profile_init(profile, trace, &FILTER_EVERYTHING, true);
	return trace;
}

TEST(deep_threads_take_turns)
{
	struct sample sample;
	begin_deep(&sample, 2);
	for (uint32_t i = 0; i < DEPTH; i++) {
		add(&sample, i % 2, EVENT_ENTER, 0, DEPTH);
		add(&sample, i % 2, EVENT_EXIT, 0, DEPTH);
	}
	AUTO(profile_deinit) struct profile profile;
	trace_destroy(finish(&sample, &profile));
	assert_true(profile.summary.complete);
	assert_int_equal(profile.rows.count, 3);
	// Function 0 is recursive in thread 0 alone, where only its outermost call counts towards the total.
	VEC_EACH(row, &profile.rows) {
		bool is_guest = row->function != row->thread;
		assert_int_equal(row->total_ns, is_guest ? DEPTH / 2 : row->max_ns);
	}
}

TEST(a_deep_thread_keeps_losing_events)
{
	struct sample sample;
	begin_deep(&sample, 1);
	for (uint32_t i = 0; i < DEPTH; i++)
		add(&sample, 0, EVENT_LOST, 0, DEPTH);
	AUTO(profile_deinit) struct profile profile;
	trace_destroy(finish(&sample, &profile));
	assert_int_equal(profile.rows.items[0].outcomes[OUTCOME_ESTIMATED], DEPTH);
}

// One call from 1 to 1101, with a stall from 101 to 1001.
static void begin_stalled_call(struct sample *sample, enum event_kind ending)
{
	sample_begin(&sample->encoder, 1, 1);
	add(sample, 0, EVENT_ENTER, 0, 0);
	struct event entry = sample->last[0];
	encoder_begin_run(&sample->encoder);
	sample_add(&sample->encoder, &sample->last[0], (struct event){EVENT_STALL, 0, 0, 1001, 900});
	sample_add(&sample->encoder, &sample->last[0], (struct event){ending, 0, 0, 1101});
	encoder_end_run(&sample->encoder, 0, entry.time_ns, entry.sp);
}

TEST(a_window_that_ends_in_a_stall_leaves_its_part_out)
{
	struct sample sample = {0};
	begin_stalled_call(&sample, EVENT_EXIT);
	struct trace *trace = sample_finish(&sample.encoder);
	const uint64_t ends_ns[] = {51, 501, 1051};
	const uint64_t totals_ns[] = {50, 100, 150};
	for (size_t i = 0; i < ARRAY_SIZE(ends_ns); i++) {
		AUTO(profile_deinit) struct profile profile;
		profile_init(&profile, trace, &(struct filter){.to_ns = ends_ns[i]}, false);
		assert_int_equal(profile.rows.items[0].total_ns, totals_ns[i]);
	}
	trace_destroy(trace);
}

TEST(a_call_that_leaves_for_untraced_code_has_its_stalls_in_its_elapsed_time)
{
	struct sample sample = {0};
	begin_stalled_call(&sample, EVENT_TAIL_BLIND);
	AUTO(profile_deinit) struct profile profile;
	trace_destroy(finish(&sample, &profile));
	assert_int_equal(profile.rows.items[0].total_ns, 200);
	assert_int_equal(profile.rows.items[0].elapsed_ns, 1100);
}

TEST(a_loss_reaches_the_callers_of_a_demoted_call)
{
	struct sample sample = {0};
	sample_begin(&sample.encoder, 1, 2);
	add(&sample, 0, EVENT_ENTER, 0, 0);
	add(&sample, 0, EVENT_ENTER, 1, 1);
	sample.time_ns += NS_PER_S;
	add(&sample, 0, EVENT_PROBE, 0, 2);
	trace_write_demotion(
		sample.encoder.writer,
		&(struct trace_demotion){.time_ns = ++sample.time_ns, .function = 1, .to = DEMOTED_TO_UNPATCHED});
	add(&sample, 0, EVENT_PROBE, 0, 2);
	add(&sample, 0, EVENT_LOST, 0, 2);
	add(&sample, 0, EVENT_EXIT, 0, 0);
	AUTO(profile_deinit) struct profile profile;
	trace_destroy(finish(&sample, &profile));
	assert_int_equal(profile.rows.count, 2);
	VEC_EACH(row, &profile.rows)
		assert_int_equal(row->outcomes[OUTCOME_ESTIMATED], 1);
}

TEST(a_deep_thread_keeps_forking)
{
	struct sample sample;
	begin_deep(&sample, 1);
	for (uint32_t i = 0; i < DEPTH; i++)
		add(&sample, 0, EVENT_SPAWN, 0, DEPTH);
	AUTO(profile_deinit) struct profile profile;
	struct trace *trace = finish(&sample, &profile);
	assert_false(profile.summary.complete);
	assert_non_null(strstr(trace->damage, "inherit more calls than weft can follow"));
	assert_int_equal(totals_calls(&profile.rows.items[0]), DEPTH);
	trace_destroy(trace);
}

// Neither the core nor a feature has these. Only the second carries a value.
static const uint32_t NEW_KINDS[] = {FIRST_EVENT_WITH_VALUE - 1, FIRST_EVENT_WITH_MORE - 1};

struct listener {
	struct call_visitor visitor;
	uint32_t heard;
};

static void check_new_kind(struct call_visitor *visitor, const struct event_context *now)
{
	struct listener *listener = (struct listener *)visitor;
	if (now->event->kind == EVENT_END)
		return;
	uint32_t thread = listener->heard % 2;
	assert_int_equal(now->event->kind, NEW_KINDS[listener->heard / 2]);
	assert_int_equal(now->time_ns, 10 + listener->heard);
	assert_int_equal(now->task.kind, TASK_KIND_THREAD);
	assert_int_equal(now->task.id, thread);
	assert_int_equal(now->call_count, 1);
	assert_int_equal(now->calls[0].function, thread);
	listener->heard++;
}

TEST(new_kinds_of_event_reach_visitors_in_order_of_time)
{
	struct encoder encoder;
	sample_begin(&encoder, 2, 2);
	encoder_begin_round(&encoder);
	for (uint32_t thread = 0; thread < 2; thread++) {
		struct event last = {0};
		encoder_begin_run(&encoder);
		sample_add(&encoder, &last, (struct event){.kind = EVENT_ENTER, .detail = thread, .time_ns = 1});
		// Their stack pointer is above the call's, and must not end it.
		for (uint32_t i = 0; i < ARRAY_SIZE(NEW_KINDS); i++)
			sample_add(
				&encoder, &last,
				(struct event){.kind = NEW_KINDS[i], .sp = FRAME_SIZE, .time_ns = 10 + 2 * i + thread});
		encoder_end_run(&encoder, thread, 0, 0);
	}
	struct trace *trace = sample_finish(&encoder);
	struct listener listener = {.visitor = {.on_event = check_new_kind}};
	calls_walk(trace, &FILTER_EVERYTHING, &listener.visitor);
	assert_int_equal(listener.heard, 2 * ARRAY_SIZE(NEW_KINDS));
	trace_destroy(trace);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(deep_threads_take_turns),
		cmocka_unit_test(a_deep_thread_keeps_losing_events),
		cmocka_unit_test(a_window_that_ends_in_a_stall_leaves_its_part_out),
		cmocka_unit_test(a_call_that_leaves_for_untraced_code_has_its_stalls_in_its_elapsed_time),
		cmocka_unit_test(a_loss_reaches_the_callers_of_a_demoted_call),
		cmocka_unit_test(a_deep_thread_keeps_forking),
		cmocka_unit_test(new_kinds_of_event_reach_visitors_in_order_of_time),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
