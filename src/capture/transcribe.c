#include "capture/transcribe.h"

#include "capture/translate.h"
#include "protocol/lasting.h"

// Some of a thread's slots, on their way through.
struct passage {
	const struct transcriber *at;
	struct tracker *tracker;
	const volatile struct slot *slots;
	size_t tracked; // those that the tracker has had
	size_t senseless;
	bool encodes;
};

// The slots hold nothing that changes the stack but entries, exits and tail calls.
static void track_lasting(struct passage *passage, const volatile struct slot *slots, size_t count)
{
	const struct transcriber *at = passage->at;
	struct tracker *tracker = passage->tracker;
	if (count > 2 && tracker->resolution && tracker_is_too_long(tracker, slots, count)) {
		// A value stays with its event.
		size_t half = count / 2 + (slots[count / 2 - 1].word == WORD_VALUE);
		track_lasting(passage, slots, half);
		track_lasting(passage, slots + half, count - half);
		return;
	}
	uint16_t lasting[BLOCK_SIZE / SLOT_SIZE];
	for (size_t left = lasting_find(slots, count, lasting); left--;) {
		const volatile struct slot *slot = &slots[lasting[left]];
		struct point_event event = {.sp = slot->sp + at->thread->sp_shift};
		uint32_t word = slot->word;
		if (word == WORD_TAIL_INDIRECT)
			word = translate_tail_call(at->code, lasting[left] ? slot[-1].ticks : 0);
		if (translate_call(at->sink, word, &event))
			transcript_track(at->thread, tracker, &event, clock_time_ns(&at->sink->clock, slot->ticks));
	}
}

static void track_up_to(struct passage *passage, size_t end)
{
	if (end > passage->tracked)
		track_lasting(passage, passage->slots + passage->tracked, end - passage->tracked);
	passage->tracked = end;
}

static void note_name(struct sink *sink, struct thread_transcript *thread, uint64_t ticks)
{
	_Static_assert(NAME_VALUES * sizeof(*thread->values) == THREAD_NAME_SIZE, "the values hold a whole name");
	if (thread->value_count == NAME_VALUES && !thread->is_preview)
		thread_name_note(&thread->name, sink, thread->thread, (const char *)thread->values,
				 clock_time_ns(&sink->clock, ticks));
	thread->value_count = 0;
}

static void add_translated(const struct transcriber *at, uint32_t word, const struct point_event *event,
			   uint64_t time_ns)
{
	struct thread_transcript *thread = at->thread;
	if (UNLIKELY(thread->preceding.kind)) {
		thread->preceding.sp = thread->sp;
		transcript_add(at, &thread->preceding, thread->time_ns);
	}
	if (WORD_KIND(word) <= WORD_TAIL_BLIND) {
		transcript_add_call(at, word, event, time_ns);
		return;
	}
	transcript_add(at, event, time_ns);
	at->sink->tallies.calls += event->kind == EVENT_ENTER;
}

// Handles any slot.
static void pass_slot(struct passage *passage, size_t index)
{
	const struct transcriber *at = passage->at;
	struct thread_transcript *thread = at->thread;
	const volatile struct slot *shared = &passage->slots[index];
	struct slot slot = {.ticks = shared->ticks, .word = shared->word, .sp = shared->sp};
	if (slot.word == WORD(WORD_NOTE, NOTE_NAME)) {
		note_name(at->sink, thread, slot.ticks);
		return;
	}
	bool moves_stack = WORD_KIND(slot.word) > WORD_TAIL_INDIRECT && slot_moves_stack(thread, slot.word);
	if (moves_stack)
		track_up_to(passage, index);

	struct point_event event;
	enum translation translation = translate_slot(at, &slot, &event);
	passage->senseless += translation == TRANSLATED_NONSENSE;
	if (translation != TRANSLATED_EVENT)
		return;
	uint64_t time_ns = clock_time_ns(&at->sink->clock, slot.ticks);
	if (passage->encodes)
		add_translated(at, slot.word, &event, time_ns);
	else
		transcript_advance(thread, event.sp, time_ns);
	thread->preceding.kind = EVENT_PROBE;

	// Stacks are numbered in order of their first events, which a checkpoint must therefore know of.
	bool is_first = !thread->first_ns;
	if (is_first)
		thread->first_ns = thread->time_ns;
	if (!moves_stack)
		event = (struct point_event){.kind = EVENT_PROBE, .sp = event.sp};
	if (moves_stack || is_first)
		transcript_track(thread, passage->tracker, &event, thread->time_ns);
}

// Handles slots while they are ordinary: a shape seen before, with no value, shortly after the last. Everything is
// kept in local variables, since the stores of single bytes could otherwise alias any of it.
__attribute__((noinline)) static size_t transcribe_ordinary(struct sink *sink, struct thread_transcript *thread,
							    const volatile struct slot *slots, size_t count)
{
	const struct clock_stretch stretch = clock_stretch_around(&sink->clock, slots->ticks);
	const struct map symbol_by_key = sink->encoder.symbol_by_key;
	uint16_t *symbols = sink->encoder.symbols + sink->encoder.count;
	uint8_t *deltas = sink->encoder.deltas + sink->encoder.count;
	// Counted from the start of the stretch.
	uint64_t last_ns = thread->time_ns - stretch.ns, calls = 0;
	uint64_t last_sp = transcript_key(0, thread->sp - thread->sp_shift);
	size_t done = 0;
	for (; done < count; done++) {
		__builtin_prefetch((const void *)(slots + done + SLOTS_AHEAD));
		uint64_t word_and_sp = slot_word_and_sp(&slots[done]), since = slots[done].ticks - stretch.ticks;
		uint64_t time_ns = since * stretch.rate >> 32;
		uint32_t symbol = transcript_find_symbol(&symbol_by_key, word_and_sp - last_sp);
		uint32_t kind = WORD_KIND((uint32_t)word_and_sp - WORD_ENTER);
		if (UNLIKELY(since > stretch.length) || UNLIKELY(symbol == NO_INDEX) ||
		    UNLIKELY(kind >= WORD_TAIL_BLIND) || UNLIKELY(time_ns - last_ns >= DELTA_ESCAPE))
			break;
		symbols[done] = (uint16_t)symbol;
		deltas[done] = (uint8_t)(time_ns - last_ns);
		calls += !kind;
		last_ns = time_ns;
		last_sp = word_and_sp & transcript_key(0, UINT32_MAX);
	}
	sink->encoder.count += done;
	sink->tallies.calls += calls;
	thread->time_ns = last_ns + stretch.ns;
	thread->sp = (uint32_t)(last_sp >> 32) + thread->sp_shift;
	return done;
}

// Takes an entry, an exit or a tail call that is not ordinary, without the rest of pass_slot(). Returns how many slots
// that was.
static size_t transcribe_call(const struct transcriber *at, const volatile struct slot *slots, size_t count)
{
	bool is_indirect = count > 1 && slots[0].word == WORD_VALUE && slots[1].word == WORD_TAIL_INDIRECT;
	const volatile struct slot *slot = &slots[is_indirect];
	uint32_t word = is_indirect ? translate_tail_call(at->code, slots[0].ticks) : slot->word;
	struct point_event event = {.sp = slot->sp + at->thread->sp_shift};
	if (!at->thread->first_ns || !translate_call(at->sink, word, &event))
		return 0;
	transcript_add_call(at, word, &event, clock_time_ns(&at->sink->clock, slot->ticks));
	return 1 + is_indirect;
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
		__builtin_prefetch((const void *)(slots + at + SLOTS_AHEAD));
		__builtin_prefetch((const void *)(slots + at + SLOTS_AHEAD + STRIDE / 2));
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

size_t transcribe_skim(const struct transcriber *at, struct tracker *tracker, const volatile struct slot *slots,
		       size_t count)
{
	struct thread_transcript *thread = at->thread;
	struct passage passage = {.at = at, .tracker = tracker, .slots = slots};
	for (size_t done = 0; done < count; done++) {
		size_t calls = count_calls(slots + done, count - done);
		done += calls;
		if (calls) {
			const volatile struct slot *last = &slots[done - 1];
			transcript_advance(thread, last->sp + thread->sp_shift,
					   clock_time_ns(&at->sink->clock, last->ticks));
			thread->value_count = thread->bytes.count = 0;
		}
		if (done < count)
			pass_slot(&passage, done);
	}
	track_up_to(&passage, count);
	thread->events += count;
	return passage.senseless;
}

// Returns how many slots from the start the quick loops could take. There is at least one.
static size_t transcribe_quickly(const struct transcriber *at, const volatile struct slot *slots, size_t count)
{
	if (at->thread->value_count || at->thread->bytes.count)
		return 0;
	size_t done = 0;
	for (size_t taken = 1; taken && done < count; done += taken) {
		if (WORD_KIND(slots[done].word) <= WORD_TAIL_BLIND)
			done += transcribe_ordinary(at->sink, at->thread, slots + done, count - done);
		taken = done < count ? transcribe_call(at, slots + done, count - done) : 0;
	}
	VEC_EACH(path, &at->sink->quick_paths)
		done += (*path)(at, slots + done, count - done);
	return done;
}

static size_t transcribe_run(const struct transcriber *at, const volatile struct slot *slots, size_t count)
{
	if (at->sink->skimming)
		return transcribe_skim(at, &at->sink->tracker, slots, count);
	struct passage passage = {.at = at, .tracker = &at->sink->tracker, .slots = slots, .encodes = true};
	struct run_start start = transcript_begin_run(at);
	for (size_t done = 0; done < count; done++) {
		done += transcribe_quickly(at, slots + done, count - done);
		if (done < count)
			pass_slot(&passage, done);
	}
	track_up_to(&passage, count);
	transcript_end_run(at, start);
	return passage.senseless;
}

size_t transcribe(const struct transcriber *at, const volatile struct slot *slots, size_t count)
{
	size_t senseless = 0;
	for (;;) {
		const struct capture_hooks *soonest = NULL;
		size_t next = count;
		FEATURES_WITH(i, capture, find_next) {
			size_t own_next = FEATURES[i]->capture->find_next(at, slots, count);
			if (own_next <= next && own_next < count)
				soonest = FEATURES[i]->capture;
			next = MIN(next, own_next);
		}
		senseless += transcribe_run(at, slots, next);
		if (!soonest)
			return senseless;
		soonest->add_next(at, &slots[next]);
		slots += next;
		count -= next;
	}
}

void transcribe_before(const struct transcriber *at, uint64_t time_ns)
{
	FEATURES_WITH(i, capture, add_before)
		FEATURES[i]->capture->add_before(at, time_ns);
}

void transcribe_until(const struct transcriber *at, uint64_t until_ns)
{
	FEATURES_WITH(i, capture, catch_up)
		FEATURES[i]->capture->catch_up(at, until_ns);
}

void transcribe_counters(const struct transcriber *at, struct block_header *page, uint32_t page_number,
			 uint64_t time_ns)
{
	const uint64_t most_believable = UINT64_C(1) << 48;
	struct thread_transcript *thread = at->thread;
	struct counter *counters = (struct counter *)((uint8_t *)page + BLOCK_HEADER_SIZE);
	uint64_t events = thread->events;
	struct run_start start = transcript_begin_run(at);
	for (uint32_t i = 0; i < COUNTERS_PER_PAGE; i++) {
		uint64_t calls = atomic_load_explicit(&counters[i].calls, memory_order_relaxed);
		uint64_t gained = calls - counters[i].recorded;
		if (!gained || gained >= most_believable)
			continue;
		uint32_t function = dictionary_function(&at->sink->dictionary, page_number * COUNTERS_PER_PAGE + i);
		if (function == NO_INDEX)
			continue;
		counters[i].recorded = calls;
		thread->counted_calls += gained;
		struct point_event event = {.kind = EVENT_COUNT, .detail = function, .sp = thread->sp, .value = gained};
		transcript_add(at, &event, time_ns);
	}
	transcript_end_run(at, start);
	// No probe wrote these.
	thread->events = events;
}

static void note_overhead(struct sink *sink, const struct thread_transcript *thread)
{
	enum {
		COUNTS_PER_EVENT = 8 // by their cost
	};
	sink->spent_events += thread->events + thread->counted_calls / COUNTS_PER_EVENT;
	sink->waiting_ns += thread->stalled_ns;
}

void transcribe_end(const struct transcriber *at, enum end_reason reason, uint64_t late_ns)
{
	struct thread_transcript *thread = at->thread;
	note_overhead(at->sink, thread);
	FEATURES_WITH(i, capture, end_thread)
		FEATURES[i]->capture->end_thread(at);
	if (thread->ended)
		return;
	struct point_event event = {
		.kind = EVENT_END,
		.detail = (uint32_t)MIN(late_ns / NS_PER_US, UINT32_MAX),
		.sp = thread->sp,
		.value = reason,
	};
	transcript_add_alone(at, &event, clock_latest_ns(&at->sink->clock));
	transcript_track(thread, &at->sink->tracker, &event, thread->time_ns);
	thread->ended = true;
}
