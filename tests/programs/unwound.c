// Weft's unwinder beside the others, in one process.
//
// As a program it prints the CPU time for a frame of each, in so many threads. Preloaded into another, it compares
// weft's frames with glibc's at every tick of a profiling timer, and prints the tallies at the end.
#define UNW_LOCAL_ONLY
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <time.h>

#include "code/file.h"
#include "code/functions.h"
#include "code/unwind_table.h"

enum {
	MAX_FRAMES = 512,
	WALKS = 200000
};

static struct unwind_module modules[256];
static size_t module_count;

static int add_module(struct dl_phdr_info *info, size_t size, void *unused)
{
	(void)size, (void)unused;
	const char *path = *info->dlpi_name ? info->dlpi_name : "/proc/self/exe";
	struct binary *binary;
	byte_vec table = {0};
	if (error_discard(binary_open(open(path, O_RDONLY), path, "", &binary)))
		return 0;
	binary_load_functions(binary, false);
	unwind_table_write(binary, &(unwind_row_vec){0}, &table);
	modules[module_count++] = (struct unwind_module){info->dlpi_addr + binary->code_start,
							 binary->code_end - binary->code_start, (void *)table.items};
	binary_destroy(binary);
	return 0;
}

static bool find_module(uint64_t pc, struct unwind_module *module)
{
	for (size_t i = 0; i < module_count; i++) {
		if (pc - modules[i].code_start < modules[i].code_size) {
			*module = modules[i];
			return true;
		}
	}
	return false;
}

// Like backtrace(), it starts with its own return address.
__attribute__((noinline)) static int weft_backtrace(void **pcs, int capacity)
{
	struct unwind_walk walk = {.exact = true, .stack_end = UINT64_MAX, .find_module = find_module};
	__asm__ volatile("lea 0(%%rip), %%rax; mov %%rsp, %%rcx; mov %%rbp, %%rdx"
			 : "=a"(walk.pc), "=c"(walk.sp), "=d"(walk.fp));
	return (int)unwind_callers(&walk, (uint64_t *)pcs, (size_t)capacity);
}

#ifdef PRELOADED
static _Atomic unsigned equal, different, frames;

static void compare(int signal)
{
	(void)signal;
	void *ours[MAX_FRAMES], *theirs[MAX_FRAMES];
	struct unwind_module module;
	int count = backtrace(theirs, MAX_FRAMES), own_count = weft_backtrace(ours, MAX_FRAMES);
	// Locks and system calls are never in a linkage stub or the vDSO, so weft has no rows for those.
	const uint8_t *interrupted = theirs[2];
	if (!find_module((uint64_t)interrupted, &module) ||
	    (own_count == 3 && (interrupted[0] == 0xff || interrupted[0] == 0x68 || interrupted[0] == 0xe9)))
		return;
	bool same = count == own_count && !memcmp(ours + 1, theirs + 1, (size_t)(count - 1) * sizeof(*ours));
	equal += same;
	different += !same;
	frames += (unsigned)count;
}

__attribute__((constructor)) static void begin(void)
{
	void *first;
	backtrace(&first, 1);
	dl_iterate_phdr(add_module, NULL);
	sigaction(SIGPROF, &(struct sigaction){.sa_handler = compare, .sa_flags = SA_RESTART}, NULL);
	setitimer(ITIMER_PROF, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
}

__attribute__((destructor)) static void end(void)
{
	dprintf(STDERR_FILENO, "%u %u %u\n", equal, different, frames);
}
#else
#include <dlfcn.h>
#include <libunwind.h>

static int (*unwinder)(void **, int);
static long walks;
static _Atomic long frames, cpu_ns;

__attribute__((noinline)) static long level(void)
{
	void *pcs[MAX_FRAMES];
	long found = 0;
	for (long i = 0; i < walks; i++)
		found += unwinder(pcs, MAX_FRAMES);
	return found;
}

// Thirty different functions, as a real stack has.
#define CALLER(name, callee)                                                                                           \
	__attribute__((noinline, noipa)) static long name(void)                                                        \
	{                                                                                                              \
		volatile long found[1 + __COUNTER__ % 7];                                                              \
		found[0] = callee();                                                                                   \
		return found[0];                                                                                       \
	}
#define FIVE(name, callee)                                                                                             \
	CALLER(name##1, callee)                                                                                        \
	CALLER(name##2, name##1) CALLER(name##3, name##2) CALLER(name##4, name##3) CALLER(name, name##4)
FIVE(a, level)
FIVE(b, a)
FIVE(c, b)
FIVE(d, c)
FIVE(e, d)
FIVE(descend, e)

static void *work(void *unused)
{
	struct timespec used;
	frames += descend();
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	cpu_ns += used.tv_sec * 1000000000 + used.tv_nsec;
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t threads[64];
	int count = argc == 3 ? atoi(argv[2]) : 0;
	if (count < 1 || count > 64)
		return 2;
	dl_iterate_phdr(add_module, NULL);
	// libunwind has a backtrace() of its own.
	unwinder = !strcmp(argv[1], "weft")        ? weft_backtrace
		   : !strcmp(argv[1], "libunwind") ? unw_backtrace
						   : dlsym(dlopen("libc.so.6", RTLD_NOW), "backtrace");
	walks = WALKS / (strcmp(argv[1], "glibc") ? 1 : 20);
	for (int i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, work, NULL);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	printf("%ld %ld\n", frames, cpu_ns);
	return 0;
}
#endif
