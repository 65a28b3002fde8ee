// Stops every thread of a process, for one piece of work.
#pragma once

#include "base/map.h"
#include "base/units.h"
#include "target/tracee.h"

struct frozen_thread {
	pid_t tid;
	struct cpu cpu;
	bool stopped;
};

struct freeze {
	pid_t pid;
	VEC(struct frozen_thread) threads; // the process's own come first

	// The rest is optional. These threads are left alone, and then none may have been stopped.
	const struct map *spared;
	// A thread is let run on while this holds.
	bool (*is_busy)(void *context, const struct cpu *cpu);
	// Called during any wait. Returns true if it has let a thread go on that must not be released before the work
	// is done. The others then stay stopped for as long as that takes.
	bool (*meanwhile)(void *context);
	void *context;
	// A thread in an uninterruptible wait does not stop. The others are soon let go, and for so long it is tried
	// again.
	uint64_t patience_ns;

	uint64_t paused_ns; // the result: the longest that any thread was stopped

	// Private.
	bool insists; // `meanwhile` has returned true
	pid_t stuck_tid;
};

#define FREEZE_USUAL_PATIENCE_NS (5 * NS_PER_S)

typedef struct error *freeze_work(void *context, struct freeze *freeze);

// Calls `work` once all threads have stopped, on another thread of weft's that is their tracer, and waits for it.
// Whatever happens, none stays stopped or traced.
struct error *freeze_run(struct freeze *freeze, freeze_work *work);
// From within the work: also stops another process.
struct error *freeze_add(struct freeze *freeze, pid_t pid);
// Releases the threads of a freeze that the calling thread has put together from tracees of its own.
void freeze_end(struct freeze *freeze);
