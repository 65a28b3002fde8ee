#include "capture/transcribe.h"

// Added to the word of an entry or exit with captured values, this gives a kind that no event has.
#define CAPTURED_KEY (WORD_SYSCALL - WORD_ENTER)

enum {
	// Slots to fetch in advance, since another core has them.
	AHEAD = 128
};

static inline uint64_t key_of(uint32_t word, uint32_t sp_change)
{
	return (uint64_t)sp_change << 32 | word;
}

// Returns the time since the thread's last event.
static uint64_t advance(struct thread_transcript *thread, uint32_t sp, uint64_t time_ns)
{
	uint64_t delta_ns = time_ns - MIN(thread->time_ns, time_ns);
	thread->time_ns += delta_ns;
	thread->sp = sp;
	return delta_ns;
}

static void add_event(struct sink *sink, struct thread_transcript *thread, const struct point_event *event,
		      uint64_t time_ns)
{
	struct shape shape = {event->kind, event->detail, event->sp - thread->sp};
	encoder_add_event(&sink->encoder, shape, advance(thread, event->sp, time_ns), event->value,
			  event->more ? cursor_over(event->more->items, event->more->count) : (struct cursor){0});
	sink->calls += event->kind == EVENT_COUNT ? event->value : 0;
	sink->marker_hits += event->kind == EVENT_STATIC_PROBE;
}

// The quick loops below will find its shape by the word.
static void add_call_event(struct sink *sink, struct thread_transcript *thread, uint32_t word,
			   const struct point_event *event, uint64_t time_ns)
{
	struct shape shape = {event->kind, event->detail, event->sp - thread->sp};
	bool captured = event->kind >= FIRST_EVENT_WITH_VALUE;
	uint64_t key = key_of(word + (captured ? CAPTURED_KEY : 0), shape.sp_change);
	uint32_t symbol = encoder_find(&sink->encoder, key);
	encoder_add(&sink->encoder, symbol == NO_INDEX ? encoder_define(&sink->encoder, key, shape) : symbol,
		    advance(thread, event->sp, time_ns));
	if (captured)
		encoder_add_more(&sink->encoder, event->value, cursor_over(event->more->items, event->more->count));
	sink->calls += WORD_KIND(word) == WORD_ENTER;
}

// Some of a thread's slots, on their way through.
struct passage {
	struct sink *sink;
	struct tracker *digest;
	struct code_views *code;
	struct thread_transcript *thread;
	const volatile struct slot *slots;
	size_t digested, senseless;
	bool encodes;
};

static void tracker_up_to(struct passage *passage, size_t end)
{
	if (end > passage->digested)
		tracker_thin(passage->digest, passage->sink, passage->code, passage->thread,
			     passage->slots + passage->digested, end - passage->digested);
	passage->digested = end;
}

static void note_name(struct sink *sink, struct thread_transcript *thread, uint64_t ticks)
{
	_Static_assert(NAME_VALUES * sizeof(*thread->values) == THREAD_NAME_SIZE, "the values hold a whole name");
	if (thread->value_count == NAME_VALUES && !thread->scouts)
		thread_name_note(&thread->name, sink, thread->thread, (const char *)thread->values,
				 clock_time_ns(&sink->clock, ticks));
	thread->value_count = 0;
}

// Handles any slot.
static void pass_slot(struct passage *passage, size_t at)
{
	struct thread_transcript *thread = passage->thread;
	struct slot slot = {passage->slots[at].ticks, passage->slots[at].word, passage->slots[at].sp};
	if (slot.word == WORD(WORD_NOTE, NOTE_NAME)) {
		note_name(passage->sink, thread, slot.ticks);
		return;
	}
	bool moves_stack = WORD_KIND(slot.word) > WORD_TAIL_INDIRECT && slot_moves_stack(thread, slot.word);
	if (moves_stack)
		tracker_up_to(passage, at);
	struct point_event event;
	enum translation translation = translate_slot(passage->sink, passage->code, thread, &slot, &event);
	passage->senseless += translation == TRANSLATED_NONSENSE;
	if (translation != TRANSLATED_EVENT)
		return;
	uint64_t time_ns = clock_time_ns(&passage->sink->clock, slot.ticks);
	if (UNLIKELY(thread->waits.restart.kind)) {
		thread->waits.restart.sp = thread->sp;
		if (passage->encodes)
			add_event(passage->sink, thread, &thread->waits.restart, thread->time_ns);
		thread->waits.restart.kind = EVENT_PROBE;
	}
	if (!passage->encodes)
		advance(thread, event.sp, time_ns);
	else if (WORD_KIND(slot.word) <= WORD_TAIL_BLIND)
		add_call_event(passage->sink, thread, slot.word, &event, time_ns);
	else
		add_event(passage->sink, thread, &event, time_ns);
	if (moves_stack)
		tracker_keep(passage->digest, thread, &event, thread->time_ns);
	if (thread->first_ns)
		return;
	thread->first_ns = thread->time_ns;
	// Stacks are numbered in order of their first events, which a checkpoint must therefore know of.
	if (!moves_stack)
		tracker_keep(passage->digest, thread, &(struct point_event){.kind = EVENT_PROBE, .sp = event.sp},
			     thread->time_ns);
}

ALWAYS_INLINE uint32_t find_symbol(const struct map *symbol_by_key, uint64_t key)
{
	const struct map_slot *found = map_first_slot(symbol_by_key, key);
	return (LIKELY(found->key == key) ? found : map_probe(symbol_by_key, key))->value_plus_one - 1;
}

// Handles slots while they are ordinary: a shape seen before, with no value, shortly after the last. Everything is
// kept in local variables, since the stores of single bytes could otherwise alias any of it.
__attribute__((noinline)) static size_t transcribe_ordinary(struct sink *sink, struct thread_transcript *thread,
							    const volatile struct slot *slots, size_t count)
{
	const struct clock_stretch stretch = clock_stretch(&sink->clock);
	const struct map symbol_by_key = sink->encoder.symbol_by_key;
	uint16_t *symbols = sink->encoder.symbols + sink->encoder.count;
	uint8_t *deltas = sink->encoder.deltas + sink->encoder.count;
	uint64_t last_ns = thread->time_ns, calls = 0;
	uint32_t last_sp = thread->sp - thread->go.shift;
	size_t done = 0;
	for (; done < count; done++) {
		__builtin_prefetch((const void *)(slots + done + AHEAD));
		uint32_t word = slots[done].word, sp = slots[done].sp;
		uint64_t time_ns = clock_stretch_time_ns(stretch, &sink->clock, slots[done].ticks),
			 key = key_of(word, sp - last_sp);
		uint32_t symbol = find_symbol(&symbol_by_key, key);
		if (UNLIKELY(symbol == NO_INDEX || WORD_KIND(word) - 1 >= WORD_TAIL_BLIND ||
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
			used ? encoder_find(&sink->encoder, encoder_key((struct shape){EVENT_LOCK, step})) : NO_INDEX;
		if (symbol == NO_INDEX)
			break;
		done += used;
		encoder_add(&sink->encoder, symbol,
			    advance(thread, thread->sp, clock_time_ns(&sink->clock, slots[done - 1].ticks)));
		encoder_add_value(&sink->encoder, value);
	}
	return done;
}

// The values of one event.
struct words {
	uint16_t first, count, symbol;
};

ALWAYS_INLINE uint8_t *put_words(uint8_t *at, const volatile struct slot *values, size_t count,
				 struct relative_base *base, bool relative)
{
	uint8_t *end = at + WORDS_HEAD_SIZE;
	at[0] = (uint8_t)(count + (relative ? WORDS_ARE_RELATIVE : 0));
	for (size_t i = 0; i < count; i++) {
		uint64_t word = values[i].ticks, change = relative ? word - base->words[i] : word;
		base->words[i] = word;
		if (LIKELY(change + 0x40 < 0x80))
			*end++ = change & 0x7f;
		else
			end = put_sleb(end, (int64_t)change);
	}
	at[1] = (uint8_t)(end - at - WORDS_HEAD_SIZE);
	return end;
}

__attribute__((noinline)) static void add_words(struct sink *sink, const volatile struct slot *slots,
						const struct words *words, const struct words *end)
{
	struct encoder *encoder = &sink->encoder;
	VEC_RESERVE(&encoder->extras, encoder->extras.count + (ENCODER_MAX_RUN + 1) * LONGEST_LEB);
	VEC_EXTEND_TO(&encoder->bases, encoder->shape_count);
	struct relative_base *bases = encoder->bases.items;
	uint8_t *at = encoder->extras.items + encoder->extras.count;
	// Those who read a chunk in memory want whole words.
	if (sink->walks.count || sink->elider)
		for (; words < end; words++)
			at = put_words(at, slots + words->first, words->count, &bases[words->symbol], false);
	for (; words < end; words++)
		at = put_words(at, slots + words->first, words->count, &bases[words->symbol], true);
	encoder->extras.count = (size_t)(at - encoder->extras.items);
}

// Likewise, while they are entries and exits of which some have words captured. Those get a loop of their own, since
// one for both would not fit in the registers.
__attribute__((noinline)) static size_t transcribe_captured(struct sink *sink, struct thread_transcript *thread,
							    const volatile struct slot *slots, size_t count)
{
	const struct clock_stretch stretch = clock_stretch(&sink->clock);
	const struct map symbol_by_key = sink->encoder.symbol_by_key;
	uint16_t *symbols = sink->encoder.symbols;
	uint8_t *deltas = sink->encoder.deltas;
	uint64_t last_ns = thread->time_ns, calls = 0;
	uint32_t last_sp = thread->sp - thread->go.shift;
	struct words all_words[ENCODER_MAX_RUN / 2], *words = all_words;
	size_t done = 0, added = sink->encoder.count;
	for (size_t at = 0; at < count; at++) {
		uint32_t word = slots[at].word;
		if (word == WORD_VALUE)
			continue;
		__builtin_prefetch((const void *)(slots + at + AHEAD));
		uint32_t sp = slots[at].sp, symbol;
		uint64_t time_ns = clock_stretch_time_ns(stretch, &sink->clock, slots[at].ticks),
			 key = key_of(word, sp - last_sp);
		if (UNLIKELY(time_ns - last_ns >= DELTA_ESCAPE))
			break;
		if (at == done) {
			symbol = find_symbol(&symbol_by_key, key);
			if (UNLIKELY(symbol == NO_INDEX || WORD_KIND(word) - 1 >= WORD_TAIL_BLIND))
				break;
		} else {
			symbol = find_symbol(&symbol_by_key, key + CAPTURED_KEY);
			if (UNLIKELY(symbol == NO_INDEX || WORD_KIND(word) - 1 >= WORD_EXIT ||
				     at - done > MAX_RELATIVE_WORDS))
				break;
			*words++ = (struct words){(uint16_t)done, (uint16_t)(at - done), (uint16_t)symbol};
		}
		symbols[added] = (uint16_t)symbol;
		deltas[added++] = (uint8_t)(time_ns - last_ns);
		calls += WORD_KIND(word) == WORD_ENTER;
		last_ns = time_ns;
		last_sp = sp;
		done = at + 1;
	}
	sink->encoder.count = added;
	sink->calls += calls;
	thread->time_ns = last_ns;
	thread->sp = last_sp + thread->go.shift;
	if (words > all_words)
		add_words(sink, slots, all_words, words);
	return done;
}

static void end_run(struct sink *sink, struct thread_transcript *thread, uint64_t start_ns, uint32_t start_sp)
{
	uint64_t events = sink->encoder.count - sink->encoder.run_start;
	thread->events += events;
	sink->events += events;
	encoder_end_run(&sink->encoder, thread->thread, start_ns, start_sp);
}

// How many slots in a row are entries, exits and direct tail calls.
static size_t count_calls(const volatile struct slot *slots, size_t count)
{
	enum {
		STRIDE = 8,
		CARRY = 1 << (WORD_KIND_BITS - 2), // taking one from any other kind leaves this bit or the next set
	};
	_Static_assert(WORD_ENTER == 1 && WORD_TAIL_BLIND == CARRY, "the four kinds come first");
	size_t at = 0;
	for (; at + STRIDE <= count; at += STRIDE) {
		uint32_t kinds = 0;
		__builtin_prefetch((const void *)(slots + at + AHEAD));
		__builtin_prefetch((const void *)(slots + at + AHEAD + STRIDE / 2));
#pragma GCC unroll 8
		for (size_t i = 0; i < STRIDE; i++)
			kinds |= slots[at + i].word - 1;
		if (WORD_KIND(kinds) >= CARRY)
			break;
	}
	while (at < count && WORD_KIND(slots[at].word - 1) < CARRY)
		at++;
	return at;
}

size_t transcribe_skim(struct sink *sink, struct tracker *digest, struct code_views *code,
		       struct thread_transcript *thread, const volatile struct slot *slots, size_t count)
{
	struct passage passage = {sink, digest, code, thread, slots};
	for (size_t at = 0; at < count; at++) {
		size_t first = at;
		at += count_calls(slots + at, count - at);
		if (at > first) {
			advance(thread, slots[at - 1].sp + thread->go.shift,
				clock_time_ns(&sink->clock, slots[at - 1].ticks));
			thread->value_count = thread->reads.count = 0;
		}
		if (at < count)
			pass_slot(&passage, at);
	}
	tracker_up_to(&passage, count);
	thread->events += count;
	return passage.senseless;
}

static size_t transcribe_run(struct sink *sink, struct code_views *code, struct thread_transcript *thread,
			     const volatile struct slot *slots, size_t count)
{
	if (sink->skimming)
		return transcribe_skim(sink, &sink->digest, code, thread, slots, count);
	uint64_t start_ns = thread->time_ns;
	uint32_t start_sp = thread->sp;
	struct passage passage = {sink, &sink->digest, code, thread, slots, .encodes = true};
	encoder_begin_run(&sink->encoder);
	for (size_t at = 0; at < count; at++) {
		if (WORD_KIND(slots[at].word) <= WORD_TAIL_BLIND && !thread->value_count &&
		    (at += transcribe_ordinary(sink, thread, slots + at, count - at)) == count)
			break;
		if ((sink->outline.start.features & RECORDED_ARGUMENTS) && !thread->value_count &&
		    !thread->reads.count && (at += transcribe_captured(sink, thread, slots + at, count - at)) == count)
			break;
		if (sink->locks.known.count &&
		    (at += transcribe_locks(sink, code, thread, slots + at, count - at)) == count)
			break;
		pass_slot(&passage, at);
	}
	tracker_up_to(&passage, count);
	end_run(sink, thread, start_ns, start_sp);
	return passage.senseless;
}

// A run of its own.
static void add_lone_event(struct sink *sink, struct thread_transcript *thread, const struct point_event *event,
			   uint64_t time_ns)
{
	uint64_t start_ns = thread->time_ns;
	encoder_begin_run(&sink->encoder);
	add_event(sink, thread, event, time_ns);
	end_run(sink, thread, start_ns, thread->sp);
}

void transcribe_counters(struct sink *sink, struct thread_transcript *thread, struct block_header *page,
			 uint32_t page_number, uint64_t time_ns)
{
	struct counter *counters = (struct counter *)((uint8_t *)page + BLOCK_HEADER_SIZE);
	uint64_t start_ns = thread->time_ns, events = thread->events;
	encoder_begin_run(&sink->encoder);
	for (uint32_t i = 0; i < COUNTERS_PER_PAGE; i++) {
		uint64_t calls = atomic_load_explicit(&counters[i].calls, memory_order_relaxed),
			 more = calls - counters[i].recorded;
		uint32_t function = more && more < UINT64_C(1) << 48
					    ? sink_function(sink, page_number * COUNTERS_PER_PAGE + i)
					    : NO_INDEX;
		if (function == NO_INDEX)
			continue;
		counters[i].recorded = calls;
		thread->counted_calls += more;
		add_event(sink, thread, &(struct point_event){EVENT_COUNT, function, thread->sp, more}, time_ns);
	}
	end_run(sink, thread, start_ns, thread->sp);
	thread->events = events;
}

// Its end may be put a little earlier, since the thread's next event is by another clock.
static void add_span(struct sink *sink, struct thread_transcript *thread, const struct off_cpu_span *span,
		     uint64_t end_ns)
{
	bool is_wanted = sink->outline.start.features & RECORDED_SCHED;
	if (!is_wanted || !thread->first_ns || thread->ended || span->out_ns < thread->first_ns)
		return;
	struct point_event event = {.kind = EVENT_STALL, .sp = thread->sp, .value = span->in_ns - span->out_ns};
	if (span->by_weft && !span->preempted)
		waits_discount_sleep(&thread->waits);
	// Only the system call's end will tell whether the thread was asleep anyway.
	if (!sink->off_cpu.source && thread->waits.syscall_count)
		return;
	struct point_event restart = {.sp = thread->sp};
	if (!span->by_weft && !span->preempted && waits_restart(sink, &thread->waits, &restart))
		add_lone_event(sink, thread, &restart, span->out_ns);
	if (!span->by_weft) {
		bool by_thread = span->has_waker && span->waker_tid;
		uint32_t name = by_thread ? waits_waker_name(sink, span->waker_name) : NO_INDEX;
		event.kind = EVENT_OFF_CPU;
		event.detail = (span->preempted ? OFF_CPU_PREEMPTED : 0) | (span->in_fault ? OFF_CPU_FAULT : 0);
		event.more = &sink->more;
		sink->more.count = 0;
		bytes_uleb(&sink->more, span->woken_ns ? span->in_ns - MIN(span->woken_ns, span->in_ns) + 1 : 0);
		bytes_uleb(&sink->more, span->has_waker ? span->waker_tid + 1 : 0);
		bytes_uleb(&sink->more, name + 1);
	}
	add_lone_event(sink, thread, &event, MIN(span->in_ns, end_ns));
}

// The first slot with a time after the span's middle, or `count`.
static size_t find_next_event(const struct clock *clock, const struct off_cpu_span *span,
			      const volatile struct slot *slots, size_t count)
{
	size_t low = 0, high = count, found = count;
	while (low < high) {
		size_t middle = (low + high) / 2, at = slots_next_timed(slots, middle, high);
		if (at < high && clock_time_ns(clock, slots[at].ticks) <= off_cpu_middle_ns(span)) {
			low = at + 1;
		} else {
			found = at < high ? at : found;
			high = middle;
		}
	}
	return found;
}

// An event of the thread's own proves that it has run again.
static void end_unannounced_sleep(const struct clock *clock, struct off_cpu_thread *switches,
				  const volatile struct slot *slots, size_t count)
{
	struct off_cpu_span woken;
	if (!switches || !off_cpu_peek_woken(switches, &woken))
		return;
	size_t next = find_next_event(clock, &woken, slots, count);
	if (next < count)
		off_cpu_end_woken(switches, clock_time_ns(clock, slots[next].ticks));
}

size_t transcribe(struct sink *sink, struct code_views *code, struct thread_transcript *thread,
		  const volatile struct slot *slots, size_t count)
{
	struct off_cpu_thread *switches = off_cpu_thread(&sink->off_cpu, thread->tid);
	size_t senseless = 0;
	end_unannounced_sleep(&sink->clock, switches, slots, count);
	while (off_cpu_peek(switches)) {
		size_t next = find_next_event(&sink->clock, off_cpu_peek(switches), slots, count);
		if (next == count)
			break;
		senseless += transcribe_run(sink, code, thread, slots, next);
		uint64_t next_ns = clock_time_ns(&sink->clock, slots[next].ticks);
		struct off_cpu_span span;
		off_cpu_take(switches, next_ns, true, &span);
		// A wait for weft is already taken out.
		bool stalled = slots[next].word == WORD(WORD_NOTE, NOTE_STALL) &&
			       clock_duration_ns(&sink->clock, thread->values[0]) >= next_ns - off_cpu_middle_ns(&span);
		if (!stalled)
			add_span(sink, thread, &span, next_ns);
		slots += next;
		count -= next;
	}
	return senseless + transcribe_run(sink, code, thread, slots, count);
}

void transcribe_switches(struct sink *sink, struct thread_transcript *thread, uint64_t until_ns)
{
	struct off_cpu_thread *switches = off_cpu_thread(&sink->off_cpu, thread->tid);
	struct off_cpu_span span;
	while (off_cpu_peek(switches) && off_cpu_peek(switches)->in_ns <= until_ns &&
	       off_cpu_take(switches, until_ns, false, &span))
		add_span(sink, thread, &span, until_ns);
	sink->off_cpu.written_ns = MAX(sink->off_cpu.written_ns, until_ns);
}

// A thread that is asleep when the recording ends has been so until then.
static void end_switches(struct sink *sink, struct thread_transcript *thread)
{
	struct off_cpu_thread *switches = off_cpu_thread(&sink->off_cpu, thread->tid);
	if (!switches)
		return;
	if (thread->waits.syscall_count)
		off_cpu_close(switches, clock_latest_ns(&sink->clock));
	struct off_cpu_span span;
	while (off_cpu_peek(switches) && off_cpu_take(switches, UINT64_MAX, true, &span))
		add_span(sink, thread, &span, UINT64_MAX);
	// Its number may be another thread's next.
	switches->open = (struct off_cpu_span){0};
	switches->seized = false;
}

void transcribe_end(struct sink *sink, struct thread_transcript *thread, enum end_reason reason, uint64_t late_ns)
{
	enum {
		COUNTS_PER_EVENT = 8 // by their cost
	};
	struct overhead overhead = {
		(thread->ended ? thread->time_ns : clock_latest_ns(&sink->clock)) - thread->first_ns,
		(thread->events + thread->counted_calls / COUNTS_PER_EVENT) * sink_probe_cost(sink).typical_ps / 1000,
		thread->stalled_ns};
	uint64_t longest_ns = MAX(overhead.span_ns, sink->busiest.span_ns);
	if (overhead.probes_ns + overhead.waiting_ns > sink->busiest.probes_ns + sink->busiest.waiting_ns)
		sink->busiest = overhead;
	sink->busiest.span_ns = longest_ns;
	end_switches(sink, thread);
	if (thread->ended)
		return;
	struct point_event event = {EVENT_END, (uint32_t)MIN(late_ns / NS_PER_US, UINT32_MAX), thread->sp, reason};
	add_lone_event(sink, thread, &event, clock_latest_ns(&sink->clock));
	tracker_keep(&sink->digest, thread, &event, thread->time_ns);
	thread->ended = true;
}
