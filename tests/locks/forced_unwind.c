/* Threads make non-local returns through libunwind's _Unwind_ForcedUnwind, which does not scale.
 *
 *   gcc -O2 -o forced_unwind main.c -pthread -lunwind
 *   ./forced_unwind [THREADS [ROUNDS [hold]]]
 *
 * With libunwind 1.6.2 they queue on the loader's lock in dl_iterate_phdr and on libunwind's own locks.
 * Without -lunwind the same program uses libgcc's unwinder, which takes no lock on glibc 2.35 and later.
 * With `hold`, the first thread keeps the loader's lock until a worker sleeps on it, so that one surely does.
 */
#define _GNU_SOURCE
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <unwind.h>

#include "asleep.h"

enum {
	DEPTH = 32,
	MAX_THREADS = 64
};

static int rounds = 1000, count = 4;
static pthread_t threads[MAX_THREADS];
static _Atomic int tids[MAX_THREADS];
static _Thread_local jmp_buf landing;
static _Thread_local struct _Unwind_Exception exception;

static _Unwind_Reason_Code stop_at_end(int version, _Unwind_Action action, _Unwind_Exception_Class class,
				       struct _Unwind_Exception *object, struct _Unwind_Context *context, void *arg)
{
	if (action & _UA_END_OF_STACK)
		_longjmp(landing, 1);
	return _URC_NO_REASON;
}

__attribute__((noinline)) int descend(int depth)
{
	int result = depth ? descend(depth - 1) : (int)_Unwind_ForcedUnwind(&exception, stop_at_end, NULL);
	__asm__ volatile("" : "+r"(result));
	return result;
}

/* Each worker keeps to one CPU, so that they really run at the same time. */
__attribute__((noinline)) void *worker(void *index)
{
	tids[(long)index] = gettid();
	cpu_set_t cpus;
	CPU_ZERO(&cpus);
	CPU_SET((long)index % sysconf(_SC_NPROCESSORS_ONLN), &cpus);
	sched_setaffinity(0, sizeof cpus, &cpus);

	for (volatile int i = 0; i < rounds; i++) {
		if (!_setjmp(landing)) {
			descend(DEPTH);
			abort();
		}
	}
	return NULL;
}

static void start_workers(void)
{
	for (long i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, worker, (void *)i);
}

/* The others may be asleep on a lock of libunwind's, which the one at the loader's holds. */
static int start_while_holding(struct dl_phdr_info *info, size_t size, void *unused)
{
	start_workers();
	for (int i = 0; i < count; i++)
		await_sleep_in(&tids[i], SYS_futex);
	return 1;
}

int main(int argc, char **argv)
{
	if (argc > 1)
		count = atoi(argv[1]);
	if (argc > 2)
		rounds = atoi(argv[2]);
	if (count < 1 || count > MAX_THREADS)
		return 2;
	if (argc > 3)
		dl_iterate_phdr(start_while_holding, NULL);
	else
		start_workers();
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	printf("%d non-local returns\n", count * rounds);
	return 0;
}
