// Agent code: remembers facts about some goroutines, since their own structures have no room for weft's.
//
// Each takes an id from short_id_of(). Only one thread at a time acts for a given goroutine.
#pragma once

#include "base/util.h"

enum go_note {
	NOTE_CHOSEN,     // its start function, which only its closure told, is one of those asked for
	NOTE_PAST_ENTRY, // it was preempted just after an entry probe
	NOTE_IN_ROOT,    // it is parked within a root, and the number is the root's depth in words
};

#define MAX_NOTED_NUMBER ((UINT64_C(1) << 24) - 1)

// Returns false if there is no room.
bool notes_add(uint64_t id, enum go_note note, uint64_t number);
bool notes_have(uint64_t id, enum go_note note);
// Returns false if there was none. `number` may be NULL.
bool notes_take(uint64_t id, enum go_note note, uint64_t *number);
