// Says what event a slot stands for. Slots are in shared memory, and may hold anything.
#pragma once

#include "capture/thread_names.h"
#include "features/locks/capture.h"
#include "protocol/pool.h"

// How far one thread's slots have been read.
struct thread_transcript {
	uint32_t thread; // the trace's number
	uint32_t sp;     // of its last event, shifted
	uint64_t time_ns, first_ns, kept_ns;
	uint64_t values[MAX_EVENT_VALUES]; // for the next event
	size_t value_count;
	uint32_t value_sp; // of the last of those slots
	byte_vec reads;    // likewise
	struct go_thread go;
	struct wait_thread waits;
	uint32_t tid;
	struct thread_name name;
	uint64_t events, counted_calls, stalled_ns;
	bool ended;
	bool scouts; // another transcript of the same thread follows, and sees to its locks and losses
};

void thread_transcript_deinit(struct thread_transcript *thread);

static inline bool slot_has_time(uint32_t word)
{
	return word != WORD_VALUE && word != WORD_BYTES && WORD_KIND(word) != WORD_UNTIMED;
}

// Returns `end` if there is none from `at` on.
static inline size_t slots_next_timed(const volatile struct slot *slots, size_t at, size_t end)
{
	while (at < end && !slot_has_time(slots[at].word))
		at++;
	return at;
}

// Whether it may do more to a stack than an entry or exit can. Its values have been translated.
bool slot_moves_stack(const struct thread_transcript *thread, uint32_t word);

// Returns the word of a direct tail call that is as good.
uint32_t translate_tail_call(struct code_views *code, uint64_t target);
// For an entry, an exit or a direct tail call. Returns false for any other word.
bool translate_call(struct sink *sink, uint32_t word, struct point_event *event);

enum translation {
	TRANSLATED_NOTHING, // yet
	TRANSLATED_EVENT,
	TRANSLATED_NONSENSE,
};

// For any slot. An indirect tail call's word is replaced.
enum translation translate_slot(struct sink *sink, struct code_views *code, struct thread_transcript *thread,
				struct slot *slot, struct point_event *event);
