#include "record/transcribe.h"

#include "agent/points.h"

static bool target_is_covered(struct code_views *code, uint64_t target)
{
	uint64_t *cached = &code->cache[hash_u64(target) % TARGET_CACHE_SIZE];
	if (*cached >> 1 == target)
		return *cached & 1;
	const struct code_view *view = code_views_find(code, target);
	bool covered =
		view && bitmap_has(view->coverage, binary_function_at(view->module->binary, target - view->bias));
	*cached = target << 1 | covered;
	return covered;
}

// Returns false for a word that no probe writes.
static bool shape_of(struct sink *sink, uint32_t word, struct shape *shape)
{
	static const uint8_t notes[] = {
		[NOTE_STALL] = EVENT_STALL, [NOTE_LOST] = EVENT_LOST, [NOTE_SIGNAL_STACK] = EVENT_SIGNAL_STACK,
		[NOTE_SPAWN] = EVENT_SPAWN, [NOTE_BORN] = EVENT_BORN, [NOTE_END] = EVENT_END};
	uint32_t detail = WORD_DETAIL(word);
	switch (WORD_KIND(word)) {
	case WORD_ENTER:
		shape->kind = EVENT_ENTER;
		shape->detail = sink_function(sink, detail);
		return shape->detail != NO_INDEX;
	case WORD_EXIT:
		shape->kind = EVENT_EXIT;
		return !detail;
	case WORD_TAIL:
		shape->kind = EVENT_TAIL;
		return !detail;
	case WORD_TAIL_BLIND:
		shape->kind = EVENT_TAIL_BLIND;
		return !detail;
	case WORD_SWITCH:
		shape->kind = detail == SWITCH_BEGINS ? EVENT_SUSPEND : EVENT_SWITCH;
		shape->detail = (detail & SWITCH_RETURNS ? EVENT_SWITCH_RETURNS : 0) |
				(detail & SWITCH_SAVES ? EVENT_SWITCH_SAVES : 0);
		return detail <= SWITCH_BEGINS;
	case WORD_NOTE:
		shape->kind = detail < ARRAY_SIZE(notes) ? notes[detail] : EVENT_PROBE;
		return detail < ARRAY_SIZE(notes);
	default:
		return false;
	}
}

static inline uint64_t key_of(uint32_t word, uint32_t sp_change)
{
	return (uint64_t)sp_change << 32 | word;
}

static uint64_t value_of(struct sink *sink, struct thread_transcript *thread, uint32_t word)
{
	uint64_t value = thread->values[0];
	if (word == WORD(WORD_NOTE, NOTE_STALL)) {
		uint64_t stall_ns = MIN(clock_duration_ns(&sink->clock, value), clock_latest_ns(&sink->clock));
		thread->stalled_ns += stall_ns;
		return stall_ns;
	}
	thread->ended |= word == WORD(WORD_NOTE, NOTE_END);
	return WORD_KIND(word) == WORD_SWITCH ? value + (uint64_t)(int64_t)(int32_t)thread->go.shift : value;
}

static void add_event(struct sink *sink, struct thread_transcript *thread, uint32_t symbol, uint32_t sp,
		      uint64_t time_ns)
{
	time_ns = MAX(time_ns, thread->time_ns);
	encoder_add(&sink->encoder, symbol, time_ns - thread->time_ns);
	thread->time_ns = time_ns;
	thread->sp = sp;
}

static uint64_t key_of_point(struct shape shape)
{
	enum {
		KIND_BITS = 7
	};
	return key_of(WORD(WORD_POINT, shape.detail << KIND_BITS | shape.kind), shape.sp_change);
}

static void add_point_event(struct sink *sink, struct thread_transcript *thread, const struct point_event *event,
			    uint64_t time_ns)
{
	struct shape shape = {event->kind, event->detail, event->sp - thread->sp};
	uint64_t key = key_of_point(shape);
	uint32_t symbol = encoder_find(&sink->encoder, key);
	add_event(sink, thread, symbol == NO_INDEX ? encoder_define(&sink->encoder, key, shape) : symbol, event->sp,
		  time_ns);
	if (event->kind >= FIRST_EVENT_WITH_VALUE)
		encoder_add_value(&sink->encoder, event->value);
	if (event->kind >= FIRST_EVENT_WITH_MORE)
		encoder_add_more(&sink->encoder, event->more);
}

static bool transcribe_point(struct sink *sink, struct code_views *code, struct thread_transcript *thread,
			     struct raw_point point, uint64_t time_ns)
{
	sink->more.count = 0;
	struct point_event event = {EVENT_PROBE, .sp = thread->sp, .more = &sink->more};
	bool sound = point.id >= POINT_SYSCALL && point.id < POINT_GC
			     ? waits_translate(sink, code, &thread->waits, point, &event)
			     : go_translate(sink, code, &thread->go, point, &event);
	if (sound)
		add_point_event(sink, thread, &event, time_ns);
	return sound;
}

// Handles any slot. Returns false if it makes no sense.
static bool transcribe_slot(struct sink *sink, struct code_views *code, struct thread_transcript *thread,
			    struct slot slot, uint64_t time_ns)
{
	if (slot.word == WORD_VALUE) {
		thread->value_count %= MAX_EVENT_VALUES;
		thread->values[thread->value_count++] = slot.ticks;
		thread->value_sp = slot.sp;
		return true;
	}
	struct raw_point point = {WORD_DETAIL(slot.word), slot.sp, thread->values, thread->value_count};
	thread->value_count = 0;
	if (WORD_KIND(slot.word) == WORD_LOCK) {
		waits_begin_lock(sink, code, &thread->waits, slot, thread->values[0], thread->value_sp);
		return true;
	}
	if (WORD_KIND(slot.word) == WORD_POINT)
		return transcribe_point(sink, code, thread, point, time_ns);
	if (slot.word == WORD_TAIL_INDIRECT)
		slot.word = target_is_covered(code, thread->values[0]) ? WORD_TAIL : WORD_TAIL_BLIND;
	struct shape shape = {.sp_change = slot.sp + thread->go.shift - thread->sp};
	uint64_t key = key_of(slot.word, shape.sp_change);
	uint32_t symbol = encoder_find(&sink->encoder, key);
	if (symbol == NO_INDEX) {
		if (!shape_of(sink, slot.word, &shape))
			return false;
		symbol = encoder_define(&sink->encoder, key, shape);
	}
	add_event(sink, thread, symbol, slot.sp + thread->go.shift, time_ns);
	if (WORD_KIND(slot.word) > WORD_TAIL_BLIND)
		encoder_add_value(&sink->encoder, value_of(sink, thread, slot.word));
	sink->calls += WORD_KIND(slot.word) == WORD_ENTER;
	return true;
}

// Handles slots while they are ordinary: a shape seen before, with no value, shortly after the last. Everything is
// kept in local variables, since the stores of single bytes could otherwise alias any of it.
static size_t transcribe_ordinary(struct sink *sink, struct thread_transcript *thread,
				  const volatile struct slot *slots, size_t count)
{
	const struct clock clock = sink->clock;
	const struct map symbol_by_key = sink->encoder.symbol_by_key;
	uint16_t *symbols = sink->encoder.symbols + sink->encoder.count;
	uint8_t *deltas = sink->encoder.deltas + sink->encoder.count;
	uint64_t last_ns = thread->time_ns, calls = 0;
	uint32_t last_sp = thread->sp - thread->go.shift;
	size_t done = 0;
	for (; done < count; done++) {
		uint32_t word = slots[done].word, sp = slots[done].sp;
		uint64_t time_ns = clock_time_ns(&clock, slots[done].ticks);
		uint32_t symbol = map_get(&symbol_by_key, key_of(word, sp - last_sp));
		if (UNLIKELY(symbol == NO_INDEX || WORD_KIND(word) > WORD_TAIL_BLIND ||
			     time_ns - last_ns >= DELTA_ESCAPE))
			break;
		symbols[done] = (uint16_t)symbol;
		deltas[done] = (uint8_t)(time_ns - last_ns);
		calls += WORD_KIND(word) == WORD_ENTER;
		last_ns = time_ns;
		last_sp = sp;
	}
	sink->encoder.count += done;
	sink->calls += calls;
	thread->time_ns = last_ns;
	thread->sp = last_sp + thread->go.shift;
	return done;
}

// Likewise, while they are locks that nobody waits for.
static size_t transcribe_locks(struct sink *sink, struct code_views *code, struct thread_transcript *thread,
			       const volatile struct slot *slots, size_t count)
{
	size_t done = 0;
	while (done < count && slots[done].word == WORD_VALUE && !thread->value_count) {
		uint32_t step;
		uint64_t value;
		size_t used = waits_match_usual(sink, code, &thread->waits, slots + done, count - done, &step, &value);
		uint32_t symbol =
			used ? encoder_find(&sink->encoder, key_of_point((struct shape){EVENT_LOCK, step})) : NO_INDEX;
		if (symbol == NO_INDEX)
			break;
		done += used;
		add_event(sink, thread, symbol, thread->sp, clock_time_ns(&sink->clock, slots[done - 1].ticks));
		encoder_add_value(&sink->encoder, value);
	}
	return done;
}

static void end_run(struct sink *sink, struct thread_transcript *thread, uint64_t start_ns, uint32_t start_sp)
{
	uint64_t events = sink->encoder.count - sink->encoder.run_start;
	thread->events += events;
	sink->events += events;
	encoder_end_run(&sink->encoder, thread->thread, start_ns, start_sp);
}

static size_t transcribe_run(struct sink *sink, struct code_views *code, struct thread_transcript *thread,
			     const volatile struct slot *slots, size_t count)
{
	uint64_t start_ns = thread->time_ns;
	uint32_t start_sp = thread->sp;
	size_t senseless = 0;
	encoder_begin_run(&sink->encoder);
	for (size_t at = 0; at < count; at++) {
		if (WORD_KIND(slots[at].word) <= WORD_TAIL_BLIND &&
		    (at += transcribe_ordinary(sink, thread, slots + at, count - at)) == count)
			break;
		if (sink->lock_kinds.count &&
		    (at += transcribe_locks(sink, code, thread, slots + at, count - at)) == count)
			break;
		struct slot slot = {slots[at].ticks, slots[at].word, slots[at].sp};
		senseless += !transcribe_slot(sink, code, thread, slot,
					      slot_has_time(slot.word) ? clock_time_ns(&sink->clock, slot.ticks) : 0);
		if (!thread->first_ns)
			thread->first_ns = thread->time_ns;
	}
	end_run(sink, thread, start_ns, start_sp);
	return senseless;
}

// Its end may be put a little earlier, since the thread's next event is by another clock.
static void add_span(struct sink *sink, struct thread_transcript *thread, const struct off_cpu_span *span,
		     uint64_t end_ns)
{
	uint64_t start_ns = thread->time_ns;
	if (!thread->first_ns || thread->ended || span->out_ns < thread->first_ns)
		return;
	sink->more.count = 0;
	bytes_uleb(&sink->more, span->woken_ns ? span->in_ns - MIN(span->woken_ns, span->in_ns) + 1 : 0);
	bytes_uleb(&sink->more, span->has_waker ? span->waker_tid + 1 : 0);
	bytes_uleb(&sink->more, span->has_waker && span->waker_tid ? sink_text(sink, span->waker_name) + 1 : 0);
	encoder_begin_run(&sink->encoder);
	add_point_event(sink, thread,
			&(struct point_event){EVENT_OFF_CPU, span->preempted ? OFF_CPU_PREEMPTED : 0, thread->sp,
					      span->in_ns - span->out_ns, &sink->more},
			MIN(span->in_ns, end_ns));
	end_run(sink, thread, start_ns, thread->sp);
}

// The first slot with a time after the span's middle, or `count`.
static size_t find_next_event(const struct clock *clock, const struct off_cpu_span *span,
			      const volatile struct slot *slots, size_t count)
{
	size_t low = 0, high = count, found = count;
	while (low < high) {
		size_t middle = (low + high) / 2, at = middle;
		while (at < high && !slot_has_time(slots[at].word))
			at++;
		if (at < high && clock_time_ns(clock, slots[at].ticks) <= (span->out_ns + span->in_ns) / 2) {
			low = at + 1;
		} else {
			found = at < high ? at : found;
			high = middle;
		}
	}
	return found;
}

size_t transcribe(struct sink *sink, struct code_views *code, struct thread_transcript *thread,
		  const volatile struct slot *slots, size_t count)
{
	struct off_cpu_thread *switches = off_cpu_thread(&sink->off_cpu, thread->tid);
	size_t senseless = 0;
	for (; switches && switches->taken < switches->spans.count; switches->taken++) {
		const struct off_cpu_span *span = &switches->spans.items[switches->taken];
		size_t next = find_next_event(&sink->clock, span, slots, count);
		if (next == count)
			break;
		senseless += transcribe_run(sink, code, thread, slots, next);
		uint64_t next_ns = clock_time_ns(&sink->clock, slots[next].ticks);
		// A wait for weft is already taken out.
		bool stalled = slots[next].word == WORD(WORD_NOTE, NOTE_STALL) &&
			       clock_duration_ns(&sink->clock, thread->values[0]) >=
				       next_ns - (span->out_ns + span->in_ns) / 2;
		if (!stalled)
			add_span(sink, thread, span, next_ns);
		slots += next;
		count -= next;
	}
	return senseless + transcribe_run(sink, code, thread, slots, count);
}

void transcribe_switches(struct sink *sink, struct thread_transcript *thread, uint64_t until_ns)
{
	struct off_cpu_thread *switches = off_cpu_thread(&sink->off_cpu, thread->tid);
	for (; switches && switches->taken < switches->spans.count &&
	       switches->spans.items[switches->taken].in_ns <= until_ns;
	     switches->taken++)
		add_span(sink, thread, &switches->spans.items[switches->taken], until_ns);
}

// A thread that is asleep when the recording ends has been so until then.
static void end_switches(struct sink *sink, struct thread_transcript *thread)
{
	struct off_cpu_thread *switches = off_cpu_thread(&sink->off_cpu, thread->tid);
	transcribe_switches(sink, thread, UINT64_MAX);
	if (switches && switches->open.out_ns && thread->waits.syscall_count)
		add_span(sink, thread,
			 &(struct off_cpu_span){switches->open.out_ns, clock_latest_ns(&sink->clock),
						.preempted = switches->open.preempted},
			 UINT64_MAX);
	if (switches)
		switches->open = (struct off_cpu_span){0};
}

void transcribe_end(struct sink *sink, struct thread_transcript *thread, enum end_reason reason)
{
	struct overhead overhead = {(thread->ended ? thread->time_ns : clock_latest_ns(&sink->clock)) -
					    thread->first_ns,
				    thread->events * sink_probe_cost(sink).typical_ps / 1000, thread->stalled_ns};
	uint64_t longest_ns = MAX(overhead.span_ns, sink->busiest.span_ns);
	if (overhead.probes_ns + overhead.waiting_ns > sink->busiest.probes_ns + sink->busiest.waiting_ns)
		sink->busiest = overhead;
	sink->busiest.span_ns = longest_ns;
	end_switches(sink, thread);
	if (thread->ended)
		return;
	uint64_t start_ns = thread->time_ns;
	uint32_t start_sp = thread->sp;
	encoder_begin_run(&sink->encoder);
	thread->values[0] = reason;
	transcribe_slot(sink, NULL, thread, (struct slot){0, WORD(WORD_NOTE, NOTE_END), thread->sp - thread->go.shift},
			clock_latest_ns(&sink->clock));
	end_run(sink, thread, start_ns, start_sp);
}
