#include "base/parallel.h"

#include <assert.h>
#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

struct job {
	atomic_size_t next, workers;
	size_t count, batch;
	void (*work)(void *context, size_t begin, size_t end);
	void *context;
};

static _Thread_local size_t worker;

size_t parallel_worker(void)
{
	return worker;
}

static void run_batches(struct job *job)
{
	for (;;) {
		size_t begin = atomic_fetch_add(&job->next, job->batch);
		if (begin >= job->count)
			return;
		job->work(job->context, begin, MIN(begin + job->batch, job->count));
	}
}

static void *help(void *argument)
{
	struct job *job = argument;
	worker = ++job->workers;
	assert(worker < MAX_WORKERS);
	run_batches(job);
	return NULL;
}

size_t usable_cores(void)
{
	cpu_set_t cores;
	if (sched_getaffinity(0, sizeof(cores), &cores))
		return 1;
	return (size_t)MIN(CPU_COUNT(&cores), MAX_WORKERS);
}

void parallel_for(size_t count, size_t batch, void (*work)(void *context, size_t begin, size_t end), void *context)
{
	struct job job = {.count = count, .batch = batch, .work = work, .context = context};
	bool is_helper = worker != 0;
	size_t wanted = 0;
	if (count > batch && !is_helper)
		wanted = MIN(usable_cores() - 1, (count - 1) / batch);
	pthread_t helpers[MAX_WORKERS];
	size_t started = 0;
	while (started < wanted && !error_discard(thread_start(&helpers[started], help, &job)))
		started++;
	run_batches(&job);
	for (size_t i = 0; i < started; i++)
		pthread_join(helpers[i], NULL);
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

void thread_set_slice(uint64_t slice_ns)
{
	// The first version of the kernel's struct sched_attr, which older C libraries do not declare.
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t slice_ns, deadline_ns, period_ns;
	} scheduling = {0};
	if (syscall(SYS_sched_getattr, 0, &scheduling, sizeof(scheduling), 0) || scheduling.policy != SCHED_OTHER)
		return;
	scheduling.slice_ns = slice_ns;
	syscall(SYS_sched_setattr, 0, &scheduling, 0);
}

void futex_wake_all(_Atomic uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}

void futex_wait(_Atomic uint32_t *word, uint32_t value, uint64_t limit_ns)
{
	struct timespec limit = {.tv_sec = (time_t)(limit_ns / NS_PER_S), .tv_nsec = (long)(limit_ns % NS_PER_S)};
	syscall(SYS_futex, word, FUTEX_WAIT, value, &limit, NULL, 0);
}
