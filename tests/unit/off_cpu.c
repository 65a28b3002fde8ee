// The kernel's switches become spans, given by a source that is only a list.
#include "features/sched/off_cpu.h"

#include "capture/sink.h"
#include "features/sched/capture.h"
#include "features/table.h"
#include "unit.h"

enum {
	TID = 7,
	WAKER = 8,
};

struct listed_source {
	struct kernel_source source;
	switch_event_vec events;
	uint64_t lost;
};

static uint64_t poll_list(struct kernel_source *source, switch_event_vec *events)
{
	struct listed_source *listed = (struct listed_source *)source;
	VEC_EACH(event, &listed->events)
		VEC_PUSH(events, *event);
	listed->events.count = 0;
	return listed->lost;
}

static void listed_deinit(struct listed_source *listed)
{
	VEC_FREE(&listed->events);
}

static void add(struct listed_source *listed, uint64_t time_ns, enum switch_kind kind)
{
	VEC_PUSH(&listed->events,
		 (struct switch_event){.time_ns = time_ns, .kind = kind, .tid = TID, .waker_tid = WAKER});
}

TEST(dropped_spans_count_as_lost_events)
{
	enum {
		SPANS = 200000,
		LOST_BY_KERNEL = 5
	};
	AUTO(listed_deinit) struct listed_source listed = {.source.poll = poll_list, .lost = LOST_BY_KERNEL};
	struct sink sink = {.kernel = &listed.source, .clock.latest.ns = UINT64_MAX};
	for (uint64_t i = 1; i <= SPANS; i++) {
		add(&listed, 2 * i, SWITCH_SLEPT);
		add(&listed, 2 * i + 1, SWITCH_RAN);
	}
	sched_capture_hooks.poll(&sink);
	struct off_cpu_thread *thread = off_cpu_thread(sched_off_cpu(&sink), TID);
	struct off_cpu_span span = {0};
	uint64_t kept = 0;
	while (off_cpu_peek(thread))
		kept += off_cpu_take(thread, UINT64_MAX, true, &span);
	assert_in_range(kept, 1, SPANS - 1);
	assert_int_equal(span.out_ns, 2 * SPANS);
	assert_int_equal(sink_end(&sink).lost_events, SPANS - kept + LOST_BY_KERNEL);
	FREE_FEATURE_STATES(&sink, deinit_sink);
}

TEST(a_sleep_whose_end_the_kernel_leaves_out_lasts_until_the_next_event)
{
	AUTO(listed_deinit) struct listed_source listed = {.source.poll = poll_list};
	AUTO(off_cpu_deinit) struct off_cpu off_cpu = {.source = &listed.source};
	add(&listed, NS_PER_MS, SWITCH_SLEPT);
	add(&listed, 9 * NS_PER_MS, SWITCH_SLEPT);
	off_cpu_poll(&off_cpu, 0, UINT64_MAX);
	struct off_cpu_thread *thread = off_cpu_thread(&off_cpu, TID);
	struct off_cpu_span span;
	assert_non_null(off_cpu_peek(thread));
	assert_true(off_cpu_take(thread, 8 * NS_PER_MS, true, &span));
	assert_int_equal(span.out_ns, NS_PER_MS);
	assert_int_equal(span.in_ns, 8 * NS_PER_MS);
	assert_false(span.has_waker);
	assert_null(off_cpu_peek(thread));
}

TEST(a_sleep_goes_on_across_a_pause)
{
	static const enum switch_kind kinds[] = {
		SWITCH_SLEPT, SWITCH_SEIZED,    SWITCH_WOKEN, SWITCH_RAN,   SWITCH_SLEPT, SWITCH_RELEASED, SWITCH_WOKEN,
		SWITCH_RAN,   SWITCH_PREEMPTED, SWITCH_RAN,   SWITCH_SLEPT, SWITCH_WOKEN, SWITCH_RAN};
	AUTO(listed_deinit) struct listed_source listed = {.source.poll = poll_list};
	AUTO(off_cpu_deinit) struct off_cpu off_cpu = {.source = &listed.source};
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		add(&listed, i + 1, kinds[i]);
	struct off_cpu_span span;
	off_cpu_poll(&off_cpu, 0, 12);
	assert_false(off_cpu_take(off_cpu_thread(&off_cpu, TID), 12, false, &span));
	off_cpu_poll(&off_cpu, 0, 13);
	assert_true(off_cpu_take(off_cpu_thread(&off_cpu, TID), 13, false, &span));
	assert_true(span.out_ns == 1 && span.woken_ns == 12 && span.in_ns == 13 && span.waker_tid == WAKER);
	assert_null(off_cpu_peek(off_cpu_thread(&off_cpu, TID)));
}

TEST(a_sleep_whose_end_is_not_reported_lasts_until_the_threads_next_event)
{
	AUTO(listed_deinit) struct listed_source listed = {.source.poll = poll_list};
	AUTO(off_cpu_deinit) struct off_cpu off_cpu = {.source = &listed.source};
	add(&listed, 100000, SWITCH_SLEPT);
	add(&listed, 500000, SWITCH_WOKEN);
	add(&listed, 900000, SWITCH_SLEPT);
	off_cpu_poll(&off_cpu, 0, UINT64_MAX);
	struct off_cpu_thread *thread = off_cpu_thread(&off_cpu, TID);
	struct off_cpu_span span;
	assert_int_equal(off_cpu_middle_ns(off_cpu_peek(thread)), 500000);
	assert_true(off_cpu_take(thread, 600000, true, &span));
	assert_true(span.out_ns == 100000 && span.woken_ns == 500000 && span.in_ns == 600000 &&
		    span.waker_tid == WAKER);

	assert_false(off_cpu_peek_woken(thread, &span));
	add(&listed, 950000, SWITCH_WOKEN);
	off_cpu_poll(&off_cpu, 0, UINT64_MAX);
	assert_true(off_cpu_peek_woken(thread, &span));
	off_cpu_end_woken(thread, 960000);
	assert_true(off_cpu_take(thread, 960000, true, &span));
	assert_true(span.out_ns == 900000 && span.woken_ns == 950000 && span.in_ns == 960000);
}

TEST(threads_that_have_ended_are_forgotten)
{
	enum {
		// No thread has so high a number.
		FIRST_TID = 1 << 23,
		THREADS = 5000
	};
	AUTO(listed_deinit) struct listed_source listed = {.source.poll = poll_list};
	AUTO(off_cpu_deinit) struct off_cpu off_cpu = {.source = &listed.source};
	for (uint32_t i = 0; i < THREADS; i++) {
		add(&listed, i + 1, SWITCH_SLEPT);
		VEC_LAST(&listed.events).tid = i ? FIRST_TID + i : (uint32_t)getpid();
		off_cpu_poll(&off_cpu, 0, UINT64_MAX);
	}
	assert_in_range(off_cpu.threads.count, 1, THREADS / 10);
	assert_non_null(off_cpu_thread(&off_cpu, (uint32_t)getpid()));
}

static struct off_cpu_thread *sleep_often(struct off_cpu *off_cpu, uint32_t tid, uint64_t from_ns)
{
	struct listed_source *listed = (struct listed_source *)off_cpu->source;
	for (uint64_t i = 0; i < 2000; i++) {
		add(listed, from_ns + i, i % 2 ? SWITCH_RAN : SWITCH_SLEPT);
		VEC_LAST(&listed->events).tid = tid;
	}
	off_cpu_poll(off_cpu, 0, NS_PER_S);
	return off_cpu_thread(off_cpu, tid);
}

TEST(a_few_busy_threads_give_up_their_room_once_nobody_needs_it)
{
	const uint32_t gone = 1 << 23, unwritten = gone + 1, drained = (uint32_t)getpid(), alive = (uint32_t)getppid();
	AUTO(listed_deinit) struct listed_source listed = {.source.poll = poll_list};
	AUTO(off_cpu_deinit) struct off_cpu off_cpu = {.source = &listed.source, .written_ns = NS_PER_MS};
	sleep_often(&off_cpu, gone, 1);
	sleep_often(&off_cpu, alive, 1);
	sleep_often(&off_cpu, unwritten, 2 * NS_PER_MS);
	struct off_cpu_span span;
	for (struct off_cpu_thread *thread = sleep_often(&off_cpu, drained, 1); off_cpu_peek(thread);)
		assert_true(off_cpu_take(thread, UINT64_MAX, true, &span));

	off_cpu_poll(&off_cpu, 0, 60 * NS_PER_S);
	assert_int_equal(off_cpu_thread(&off_cpu, gone)->spans.capacity, 0);
	assert_int_equal(off_cpu_thread(&off_cpu, drained)->spans.capacity, 0);
	assert_int_equal(off_cpu_thread(&off_cpu, alive)->spans.count, 1000);
	assert_int_equal(off_cpu_thread(&off_cpu, unwritten)->spans.count, 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(dropped_spans_count_as_lost_events),
		cmocka_unit_test(a_sleep_whose_end_the_kernel_leaves_out_lasts_until_the_next_event),
		cmocka_unit_test(a_sleep_goes_on_across_a_pause),
		cmocka_unit_test(a_sleep_whose_end_is_not_reported_lasts_until_the_threads_next_event),
		cmocka_unit_test(threads_that_have_ended_are_forgotten),
		cmocka_unit_test(a_few_busy_threads_give_up_their_room_once_nobody_needs_it),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
