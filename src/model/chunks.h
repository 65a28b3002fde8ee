// Feeds chunks of events to a walk. Threads are handled one after another, except that events which touch shared state,
// such as a coroutine's move to another thread, are taken in order of time.
#pragma once

#include "model/state.h"

// Uses the chunk up. Returns false if it turns out to be malformed.
bool walk_chunk(struct walk *walk, struct event_chunk *chunk);
// Takes the trace's chunks from `first` up to `end`. Returns false if it has met damage or a limit. Each
// is loaded into `room` or, if that is NULL, by another thread while the last is walked.
bool walk_chunks(struct walk *walk, size_t first, size_t end, struct event_chunk *room);
// A stall is recorded when it ends, so one that began within the window may come well after it. This takes only stalls,
// from chunk `first` to the end of the first whole stretch from there.
void walk_stall_ends(struct walk *walk, size_t first);
