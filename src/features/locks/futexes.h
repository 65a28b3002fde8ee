// Works out which lock a futex belongs to, and what kind of lock that is.
#pragma once

#include "capture/transcript.h"

// Return addresses, innermost first.
struct callers {
	const struct code_views *code;
	const uint64_t *pcs;
	size_t count;
	uint32_t stack; // the trace's number for them, plus one
};

// Whether the name of one of the nearest holds one of the words, which end with NULL.
bool callers_mention(struct callers callers, const char *const *words);
#define CALLERS_MENTION(callers, ...) callers_mention(callers, (const char *const[]){__VA_ARGS__, NULL})

// The lock that a thread waits for by sleeping on this futex.
uint32_t futex_waited_for(const struct transcriber *at, uint64_t address, struct callers callers);
// The thread that has the mutex with this futex, by our number; or 0. Only glibc says.
uint32_t futex_find_holder(const struct transcriber *at, uint64_t address);
// Makes the event say that it wakes those who wait for the futex's lock, if that is known.
void futex_translate_wake(const struct transcriber *at, uint64_t address, struct callers callers,
			  struct point_event *event);
