// Stops one running thread for a few microseconds, to look at it.
//
// A thread of weft's that takes glimpses must have no other tracee, and only one such thread may run at a time.
#pragma once

#include <time.h>

#include "target/arch.h"

// Glimpses take turns with every other use of ptrace. Any thread may use these four.
// Returns false if another is under way or wanted. If not, none begins until glimpse_end_turn().
bool glimpse_begin_turn(void);
void glimpse_end_turn(void);
// Waits for the turn to end, which takes about a millisecond at most.
void glimpses_bar(void);
void glimpses_unbar(void);

// What a thread needs in order to take glimpses. It belongs to the thread that calls glimpser_init().
struct glimpser {
	timer_t alarm;
	const _Atomic uint32_t *must_stop;
};

struct error *glimpser_init(struct glimpser *glimpser, const _Atomic uint32_t *must_stop);
void glimpser_deinit(struct glimpser *glimpser);

enum glimpse_outcome {
	GLIMPSE_TAKEN,
	GLIMPSE_MISSED,  // the thread has ended
	GLIMPSE_REFUSED, // it has another tracer, or may not be traced; it was not disturbed
	// The thread did not stop, or has died. Only the end of the calling thread releases it, and the turn must last
	// until the kernel has done so.
	GLIMPSE_ABANDONED,
};

typedef void glimpse_callback(void *context, const struct cpu *cpu);

// Within a turn. Calls `look` while the thread is stopped, so that should be brief.
enum glimpse_outcome glimpse_take(struct glimpser *glimpser, pid_t tid, glimpse_callback *look, void *context);
