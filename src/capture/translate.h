// Says what event a slot stands for. Slots are in shared memory, and may hold anything.
#pragma once

#include "capture/transcript.h"

// Whether it may do more to a stack than an entry or exit can. Its values have been translated.
bool slot_moves_stack(const struct thread_transcript *thread, uint32_t word);

// Returns the word of a direct tail call that is as good.
static inline uint32_t translate_tail_call(struct code_views *code, uint64_t target)
{
	return code_views_cover(code, target) ? WORD_TAIL : WORD_TAIL_BLIND;
}

// For an entry, an exit or a direct tail call. Returns false for any other word.
bool translate_call(struct sink *sink, uint32_t word, struct point_event *event);

enum translation {
	TRANSLATED_NOTHING, // yet
	TRANSLATED_EVENT,
	TRANSLATED_NONSENSE,
};

// For any slot. An indirect tail call's word is replaced.
enum translation translate_slot(const struct transcriber *at, struct slot *slot, struct point_event *event);
