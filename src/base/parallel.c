#include "base/parallel.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

enum {
	BATCH = 128,
	MAX_HELPERS = 63
};

struct job {
	atomic_size_t next;
	size_t count;
	void (*work)(void *context, size_t begin, size_t end);
	void *context;
};

static void *run_batches(void *argument)
{
	struct job *job = argument;
	for (size_t begin; (begin = atomic_fetch_add(&job->next, BATCH)) < job->count;)
		job->work(job->context, begin, MIN(begin + BATCH, job->count));
	return NULL;
}

static size_t usable_cores(void)
{
	cpu_set_t cores;
	return sched_getaffinity(0, sizeof(cores), &cores) ? 1 : (size_t)CPU_COUNT(&cores);
}

void parallel_for(size_t count, void (*work)(void *context, size_t begin, size_t end), void *context)
{
	struct job job = {.count = count, .work = work, .context = context};
	pthread_t helpers[MAX_HELPERS];
	size_t wanted = count > BATCH ? MIN(MIN(usable_cores() - 1, count / BATCH), MAX_HELPERS) : 0, started = 0;
	while (started < wanted && !error_discard(thread_start(&helpers[started], run_batches, &job)))
		started++;
	run_batches(&job);
	while (started)
		pthread_join(helpers[--started], NULL);
}

struct error *thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int failure = pthread_create(thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	errno = failure;
	return failure ? error_from_errno("cannot start a thread") : NULL;
}
