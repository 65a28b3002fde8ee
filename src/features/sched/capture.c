#include "features/sched/capture.h"

#include "base/units.h"
#include "features/locks/format.h"
#include "features/sched/channels.h"
#include "features/sched/listener.h"
#include "features/sched/off_cpu.h"
#include "features/sched/point_ids.h"
#include "features/sched/syscalls.h"
#include "features/table.h"

enum {
	// Threads that come and go may each have a name of their own, and a flight recorder keeps every text.
	MAX_FLIGHT_TEXTS = 1 << 14,
	MOST_SPANS_TO_AWAIT_STACK = 1 << 12,
};

// A shorter time in the run queue is not worth a name.
static const uint64_t NOTABLE_QUEUE_NS = 50 * NS_PER_US;

struct sched_sink {
	struct sched_listening listening;
	struct off_cpu off_cpu;
	struct unix_peers peers;
};

static struct sched_sink *state_of(struct sink *sink)
{
	return FEATURE_STATE(sink, FEATURE_SCHED, sched_sink);
}

void sched_set_listener(struct sink *sink, struct syscall_listener *listener)
{
	state_of(sink)->listening.listener = listener;
}

struct off_cpu *sched_off_cpu(struct sink *sink)
{
	return &state_of(sink)->off_cpu;
}

static bool translate(const struct transcriber *at, struct raw_point point, struct point_event *event)
{
	if (point.id != POINT_CHANNEL)
		return syscalls_translate(at, point, event);
	if (point.count < CHANNEL_VALUE_COUNT)
		return false;
	channels_translate(at, &state_of(at->sink)->peers, point.values, syscalls_last_was_join(at), event);
	return true;
}

static bool is_detail(uint32_t kind, uint32_t detail)
{
	return kind == EVENT_CHANNEL || (kind == EVENT_LOCK && detail == LOCK_WAKES);
}

// Or NULL.
static struct off_cpu_thread *switches_of(const struct transcriber *at)
{
	return off_cpu_thread(sched_off_cpu(at->sink), at->thread->tid);
}

static void poll_kernel(struct sink *sink)
{
	struct off_cpu *off_cpu = sched_off_cpu(sink);
	off_cpu->source = sink->kernel;
	sink->tallies.lost_events += off_cpu_poll(off_cpu, sink->clock.origin.ns, sink->clock.latest.ns);
}

// The trace's number for the text, or NO_INDEX.
static uint32_t text_of_name(struct sink *sink, const char *name)
{
	struct dictionary *dictionary = &sink->dictionary;
	if (!*name)
		return NO_INDEX;
	bool is_full = sink->flight && dictionary->text_by_hash.count >= MAX_FLIGHT_TEXTS;
	return is_full ? dictionary_find_text(dictionary, name) : dictionary_text(dictionary, name);
}

static void describe_span(const struct transcriber *at, const struct off_cpu_span *span, struct point_event *event)
{
	uint64_t queued_ns = span->in_ns - MIN(span->woken_ns, span->in_ns);
	struct sink *sink = at->sink;
	event->kind = EVENT_OFF_CPU;
	event->detail = (span->preempted ? OFF_CPU_PREEMPTED : 0) | (span->in_fault ? OFF_CPU_FAULT : 0) |
			(span->throttled ? OFF_CPU_THROTTLED : 0);
	event->more = &sink->more;
	sink->more.count = 0;
	bytes_uleb(&sink->more, span->woken_ns ? queued_ns + 1 : 0);
	bool knows_waker = span->has_waker && span->waker_tid != UNNUMBERED_WAKER;
	bytes_uleb(&sink->more, knows_waker ? span->waker_tid + 1 : 0);
	bytes_uleb(&sink->more, text_of_name(sink, knows_waker && span->waker_tid ? span->waker_name : "") + 1);
	bytes_uleb(&sink->more, syscalls_late_stack(at));
	bytes_uleb(&sink->more, span->left_core_plus_one);
	bytes_uleb(&sink->more, span->core_plus_one);
	bool was_kept_waiting = span->woken_ns && queued_ns >= NOTABLE_QUEUE_NS;
	bytes_uleb(&sink->more, text_of_name(sink, was_kept_waiting ? span->rival_name : "") + 1);
}

// Its end may be put a little earlier, since the thread's next event is by another clock.
static void add_span(const struct transcriber *at, const struct off_cpu_span *span, uint64_t end_ns)
{
	struct thread_transcript *thread = at->thread;
	bool is_wanted = at->sink->outline.start.features & RECORDED_SCHED;
	if (!is_wanted || !thread->first_ns || thread->ended || span->out_ns < thread->first_ns)
		return;
	if (span->by_weft && !span->preempted)
		syscalls_discount_sleep(at);
	// Only the system call's end will tell whether the thread was asleep anyway.
	if (!at->sink->kernel && syscalls_are_open(at))
		return;

	struct point_event restart = {.sp = thread->sp};
	if (!span->by_weft && !span->preempted && syscalls_note_sleep(at, &restart))
		transcript_add_alone(at, &restart, span->out_ns);
	struct point_event event = {.kind = EVENT_STALL, .sp = thread->sp, .value = span->in_ns - span->out_ns};
	if (!span->by_weft)
		describe_span(at, span, &event);
	transcript_add_alone(at, &event, MIN(span->in_ns, end_ns));
}

// The first slot with a time after the span's middle, or `count`.
static size_t find_next_event(const struct clock *clock, const struct off_cpu_span *span,
			      const volatile struct slot *slots, size_t count)
{
	return slots_first_after(clock, off_cpu_middle_ns(span), slots, count);
}

// An event of the thread's own proves that it has run again.
static void end_unannounced_sleep(const struct clock *clock, struct off_cpu_thread *switches,
				  const volatile struct slot *slots, size_t count)
{
	struct off_cpu_span woken;
	if (!off_cpu_peek_woken(switches, &woken))
		return;
	size_t next = find_next_event(clock, &woken, slots, count);
	if (next < count)
		off_cpu_end_woken(switches, clock_time_ns(clock, slots[next].ticks));
}

static size_t find_next(const struct transcriber *at, const volatile struct slot *slots, size_t count)
{
	struct off_cpu_thread *switches = switches_of(at);
	if (!switches)
		return count;
	end_unannounced_sleep(&at->sink->clock, switches, slots, count);
	const struct off_cpu_span *span = off_cpu_peek(switches);
	return span ? find_next_event(&at->sink->clock, span, slots, count) : count;
}

static void add_next(const struct transcriber *at, const volatile struct slot *later)
{
	const struct clock *clock = &at->sink->clock;
	uint64_t later_ns = clock_time_ns(clock, later->ticks);
	struct off_cpu_span span;
	off_cpu_take(switches_of(at), later_ns, true, &span);
	// A wait for weft is already taken out.
	bool is_in_stall = later->word == WORD(WORD_NOTE, NOTE_STALL) &&
			   clock_duration_ns(clock, at->thread->values[0]) >= later_ns - off_cpu_middle_ns(&span);
	syscalls_foresee(at, later->word, later->sp);
	if (!is_in_stall)
		add_span(at, &span, later_ns);
}

static void add_before(const struct transcriber *at, uint64_t time_ns)
{
	struct off_cpu_thread *switches = switches_of(at);
	if (!switches)
		return;
	struct off_cpu_span span;
	if (off_cpu_peek_woken(switches, &span) && off_cpu_middle_ns(&span) < time_ns)
		off_cpu_end_woken(switches, time_ns);
	while (off_cpu_peek(switches) && off_cpu_middle_ns(off_cpu_peek(switches)) < time_ns &&
	       off_cpu_take(switches, time_ns, true, &span))
		add_span(at, &span, time_ns);
}

static void catch_up(const struct transcriber *at, uint64_t until_ns)
{
	struct off_cpu_thread *switches = switches_of(at);
	struct off_cpu_span span;
	// A call's stack may come with its end. A snapshot cannot wait for that.
	if (switches && !at->sink->flight && syscalls_await_stack(at) &&
	    switches->spans.count - switches->taken < MOST_SPANS_TO_AWAIT_STACK)
		return;
	while (off_cpu_peek(switches) && off_cpu_peek(switches)->in_ns <= until_ns &&
	       off_cpu_take(switches, until_ns, false, &span))
		add_span(at, &span, until_ns);
	struct off_cpu *off_cpu = sched_off_cpu(at->sink);
	off_cpu->written_ns = MAX(off_cpu->written_ns, until_ns);
}

// A thread that is asleep when the recording ends has been so until then.
static void end_thread(const struct transcriber *at)
{
	struct off_cpu_thread *switches = switches_of(at);
	if (!switches)
		return;
	if (syscalls_are_open(at))
		off_cpu_close(switches, clock_latest_ns(&at->sink->clock));
	struct off_cpu_span span;
	while (off_cpu_peek(switches) && off_cpu_take(switches, UINT64_MAX, true, &span))
		add_span(at, &span, UINT64_MAX);
	// Its number may be another thread's next.
	switches->open = (struct off_cpu_span){0};
	switches->seized = false;
}

static void add_standing_span(const struct transcriber *at, const struct off_cpu_span *span)
{
	if (span->by_weft || span->out_ns < at->thread->first_ns)
		return;
	struct point_event event = {.sp = at->thread->sp, .value = span->in_ns - span->out_ns};
	describe_span(at, span, &event);
	transcript_add_alone(at, &event, span->in_ns);
}

static void add_standing(const struct transcriber *at, struct standing *standing)
{
	syscalls_add_standing(at, standing);
	const struct off_cpu_thread *switches = switches_of(at);
	if (!switches || !at->sink->kernel || !(at->sink->outline.start.features & RECORDED_SCHED))
		return;
	for (size_t i = switches->taken; i < switches->spans.count; i++)
		add_standing_span(at, &switches->spans.items[i]);
	struct off_cpu_span open = switches->open;
	open.in_ns = MAX(clock_latest_ns(&at->sink->clock), open.out_ns);
	if (open.out_ns)
		add_standing_span(at, &open);
}

static void deinit_sink(void *state)
{
	off_cpu_deinit(&((struct sched_sink *)state)->off_cpu);
	unix_peers_deinit(&((struct sched_sink *)state)->peers);
}

const struct capture_hooks sched_capture_hooks = {
	.translate = translate,
	.is_detail = is_detail,
	.poll = poll_kernel,
	.find_next = find_next,
	.add_next = add_next,
	.add_before = add_before,
	.catch_up = catch_up,
	.end_thread = end_thread,
	.add_standing = add_standing,
	.deinit_sink = deinit_sink,
};
