#include "features/samples/subject.h"

#include <math.h>
#include <signal.h>

#include "base/map.h"
#include "base/units.h"

enum {
	// After each so many looks that found nothing running, the rate is halved, but only so many times.
	LOOKS_PER_HALVING = 8,
	MOST_HALVINGS = 3,
};

// The scheduler brings its counts up to date only at its own ticks.
static const uint64_t SHORTEST_COUNT_NS = 40 * NS_PER_MS;

struct error *subject_create(pid_t pid, uint64_t agent_start, struct subject **out)
{
	struct subject *subject = *out = NEW(struct subject);
	uint64_t seed = hash_u64(monotonic_ns());
	memcpy(subject->random, &seed, sizeof(subject->random));
	return guarded_init(&subject->process, pid, agent_start);
}

void subject_destroy(struct subject *subject)
{
	guarded_deinit(&subject->process);
	VEC_FREE(&subject->threads);
	free(subject);
}

bool subject_survey(struct subject *subject)
{
	if (!thread_areas_survey(&subject->process))
		return false;
	while (subject->threads.count < subject->process.all.count)
		VEC_PUSH(&subject->threads, (struct subject_thread){0});
	subject->idle_looks++;
	return true;
}

// A kernel that keeps no such counts leaves the share at 1.
static void update_share(struct subject_thread *thread, uint64_t now_ns)
{
	if (now_ns - thread->counted_ns < SHORTEST_COUNT_NS)
		return;
	AUTO_FREE char *text = procfs_text(thread->tid, "schedstat");
	char *rest;
	uint64_t ran_ns = strtoull(text, &rest, 10), queued_ns = strtoull(rest, NULL, 10);
	uint64_t lately_ran_ns = ran_ns - MIN(thread->ran_ns, ran_ns);
	uint64_t lately_queued_ns = queued_ns - MIN(thread->queued_ns, queued_ns);
	if (lately_ran_ns)
		thread->cpu_share = (double)lately_ran_ns / (double)(lately_ran_ns + lately_queued_ns);
	thread->ran_ns = ran_ns;
	thread->queued_ns = queued_ns;
	thread->counted_ns = now_ns;
}

bool subject_chooses(struct subject *subject, size_t index, uint64_t now_ns)
{
	const struct thread_area *guarded = &subject->process.all.items[index];
	struct subject_thread *thread = &subject->threads.items[index];
	if (!guarded->inner_tid || guarded->in_syscall)
		return false;
	if (thread->inner_tid != guarded->inner_tid)
		*thread = (struct subject_thread){
			.inner_tid = guarded->inner_tid,
			.tid = procfs_outer_tid(subject->process.remote.pid, guarded->inner_tid),
			.cpu_share = 1,
		};
	// It may sleep where there is no guard: in a page fault, or as it waits for weft.
	if (!thread->tid || procfs_state(thread->tid) != 'R')
		return false;
	subject->idle_looks = 0;
	update_share(thread, now_ns);
	return erand48(subject->random) < thread->cpu_share;
}

bool subject_may_get_child_signal(const struct subject *subject, size_t index)
{
	size_t living = 0;
	VEC_EACH(thread, &subject->process.all)
		living += thread->inner_tid != 0;
	if (living == 1)
		return false;
	pid_t tid = subject->threads.items[index].tid;
	AUTO_FREE char *name = must_format("task/%d/children", tid);
	AUTO_FREE char *children = procfs_text(tid, name);
	return *children && !(procfs_status(tid, "SigCgt", 16, 0) >> (SIGCHLD - 1) & 1);
}

void subject_schedule(struct subject *subject, uint64_t period_ns, uint64_t now_ns)
{
	subject->idle_looks = MIN(subject->idle_looks, LOOKS_PER_HALVING * MOST_HALVINGS);
	subject->mean_ns = period_ns << subject->idle_looks / LOOKS_PER_HALVING;
	subject->due_ns = now_ns + (uint64_t)(-log1p(-erand48(subject->random)) * (double)subject->mean_ns);
}
