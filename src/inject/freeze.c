#include "inject/freeze.h"

#include <errno.h>
#include <sched.h>
#include <time.h>

#include "base/map.h"
#include "base/units.h"

static const uint64_t PATIENCE_NS = 5 * NS_PER_S;

static struct error *seize_new_threads(struct freeze *freeze, struct map *seen, bool *found)
{
	AUTO_VEC index_vec tids = {0};
	TRY(procfs_threads(freeze->pid, &tids));
	*found = false;
	VEC_EACH(tid, &tids) {
		if (map_get(seen, *tid) != NO_INDEX)
			continue;
		map_put(seen, *tid, 0);
		// Even a thread that has just ended may have started another.
		*found = true;
		struct error *error = tracee_seize((pid_t)*tid, 0);
		if (!error)
			VEC_PUSH(&freeze->threads, (struct frozen_thread){.tid = (pid_t)*tid});
		else if (error->errno_value == ESRCH || procfs_has_ended((pid_t)*tid))
			error_destroy(error);
		else
			return error;
	}
	return NULL;
}

static struct error *examine(struct freeze *freeze, struct frozen_thread *thread, const struct stop *stop)
{
	if (stop->kind == STOP_SIGNAL) {
		tracee_pass_signal(thread->tid, stop->signal);
		return NULL;
	}
	if (stop->kind == STOP_SYSCALL_ENTRY) {
		tracee_step(thread->tid, 0);
		return NULL;
	}
	// If this fails the thread has been killed, and its end is the next thing seen.
	if (error_discard(cpu_get(thread->tid, &thread->cpu)))
		return NULL;
	if (freeze->is_busy && freeze->is_busy(freeze->context, &thread->cpu)) {
		tracee_step(thread->tid, 0);
		return NULL;
	}
	thread->stopped = true;
	if (stop->kind == STOP_INTERRUPTED)
		cpu_resume_interrupted_call(&thread->cpu);
	return cpu_set(thread->tid, &thread->cpu);
}

static struct error *poll_threads(struct freeze *freeze, bool slow, bool *all_stopped)
{
	*all_stopped = true;
	for (size_t i = freeze->threads.count; i-- > 0;) {
		struct frozen_thread *thread = &freeze->threads.items[i];
		struct stop stop;
		if (thread->stopped)
			continue;
		TRY(tracee_wait(thread->tid, false, &stop));
		// A main thread that exits before the others is not reported until they have.
		if (stop.kind == STOP_ENDED ||
		    (stop.kind == STOP_NONE && slow && thread->tid == freeze->pid && procfs_has_ended(thread->tid))) {
			*thread = VEC_POP(&freeze->threads);
			continue;
		}
		if (stop.kind != STOP_NONE)
			TRY(examine(freeze, thread, &stop));
		*all_stopped &= thread->stopped;
	}
	return NULL;
}

static struct error *await_stops(struct freeze *freeze, uint64_t start_ns)
{
	for (;;) {
		uint64_t waited_ns = monotonic_ns() - start_ns;
		bool all_stopped;
		TRY(poll_threads(freeze, waited_ns > 5 * NS_PER_MS, &all_stopped));
		if (all_stopped)
			return NULL;
		if (waited_ns > PATIENCE_NS)
			return error_create(
				"a thread of process %d is stuck in the kernel and does not stop; try again later",
				freeze->pid);
		if (freeze->meanwhile)
			freeze->meanwhile(freeze->context);
		nanosleep(&(struct timespec){.tv_nsec = (long)MIN(waited_ns / 8 + 1, NS_PER_MS)}, NULL);
	}
}

struct error *freeze_begin(struct freeze *freeze)
{
	AUTO(map_deinit) struct map seen = {0};
	uint64_t start_ns = monotonic_ns();
	for (bool found = true; found;) {
		struct error *error = seize_new_threads(freeze, &seen, &found);
		// Those already seized can be let go only once they have stopped.
		TRY(error_first(error, await_stops(freeze, start_ns)));
	}
	errno = ESRCH;
	return freeze->threads.count ? NULL : error_from_errno("process %d has ended", freeze->pid);
}

void freeze_end(struct freeze *freeze)
{
	// One that never stopped is let go by the kernel when this thread ends.
	VEC_EACH(thread, &freeze->threads)
		if (thread->stopped)
			tracee_release(thread->tid, 0);
	VEC_FREE(&freeze->threads);
}
