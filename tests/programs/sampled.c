// Spends known amounts of CPU time in known places. The arguments are a mode and the milliseconds for each place.
#include "common.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define INLINE static inline __attribute__((always_inline))

static long span_ns;
static char text[1 << 16];

INLINE long cpu_ns(void)
{
	struct timespec used;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * 1000000000L + used.tv_nsec;
}

#define FOR_CPU(ns) for (long end_ns = cpu_ns() + (ns); cpu_ns() < end_ns;)

INLINE void spin(long ns)
{
	FOR_CPU(ns)
	for (long i = 0; i < 100000; i++)
		KEEP(i);
}

FN void once(void)
{
	spin(span_ns);
}

FN void thrice(void)
{
	spin(3 * span_ns);
}

FN void inner(void)
{
	spin(span_ns);
}

FN void middle(void)
{
	inner();
	KEEP(span_ns);
}

FN void outer(void)
{
	middle();
	KEEP(span_ns);
}

FN void in_library(void)
{
	memset(text, 'x', sizeof(text) - 1);
	FOR_CPU(span_ns)
	for (int i = 0; i < 100; i++) {
		char *at = text;
		KEEP(at);
		size_t length = strlen(at);
		KEEP(length);
	}
}

FN void in_vdso(void)
{
	FOR_CPU(span_ns)
	for (int i = 0; i < 1000; i++)
		time(NULL), clock_gettime(CLOCK_MONOTONIC_COARSE, &(struct timespec){0});
}

FN void in_kernel(void)
{
	int fd = open("/dev/urandom", O_RDONLY);
	FOR_CPU(span_ns)
	check(read(fd, text, sizeof(text)) > 0, "read");
	close(fd);
}

FN long tiny(long x)
{
	return x + 1;
}

FN void in_probes(void)
{
	FOR_CPU(span_ns)
	for (long i = 0; i < 10000;)
		i = tiny(i);
}

// A patch covers all of it, so its one slow instruction runs in its stub.
FN void scan(const char *from, long unused, long also_unused, long count)
{
	(void)unused, (void)also_unused;
	__asm__ volatile("mov $1, %%al; repne scasb" : "+D"(from), "+c"(count) : : "rax", "memory");
}

FN void in_stub(void)
{
	FOR_CPU(span_ns)
	for (int i = 0; i < 10; i++)
		scan(text, 0, 0, sizeof(text));
}

FN void *untraced_then_traced(void *unused)
{
	prctl(PR_SET_NAME, "worker");
	spin(span_ns);
	once();
	return unused;
}

FN void *untraced_only(void *unused)
{
	spin(span_ns);
	return unused;
}

static void run_threads(void)
{
	pthread_t first, second;
	pthread_create(&first, NULL, untraced_then_traced, NULL);
	pthread_create(&second, NULL, untraced_only, NULL);
	pthread_join(first, NULL);
	pthread_join(second, NULL);
}

FN void early(long until_ns)
{
	while (cpu_ns() < until_ns)
		for (long i = 0; i < 2000; i++)
			KEEP(i);
}

FN void late(long until_ns)
{
	while (cpu_ns() < until_ns)
		for (long i = 0; i < 2001; i++)
			KEEP(i);
}

// Half of each millisecond in one function, and half in another.
static void keep_time(void)
{
	for (long at_ns = cpu_ns(), end_ns = at_ns + span_ns; at_ns < end_ns; at_ns += 1000000) {
		early(at_ns + 500000);
		late(at_ns + 1000000);
	}
}

FN void nap(void)
{
	usleep(2000);
}

FN void work(void)
{
	spin(2000000);
}

// Taking so many pages apart keeps the kernel busy, in a system call that weft has moved to a stub.
static void exec_with_much_memory(void)
{
	size_t size = 128 << 20;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	check(memory != MAP_FAILED, "mmap");
	madvise(memory, size, MADV_NOHUGEPAGE);
	for (size_t at = 0; at < size; at += 4096)
		memory[at] = 1;
	execl("/bin/true", "true", NULL);
}

int main(int argc, char **argv)
{
	check(argc >= 3, "usage");
	span_ns = atol(argv[2]) * 1000000;
	const char *mode = argv[1];
	// It does its work each time that it is sent a line.
	int is_prompted = argc > 3;
	if (is_prompted)
		check(write(1, "ready\n", 6) == 6, "write");
	while (!is_prompted || getchar() == '\n') {
		if (!strcmp(mode, "shares"))
			once(), thrice();
		else if (!strcmp(mode, "nested"))
			outer();
		else if (!strcmp(mode, "elsewhere"))
			in_library(), in_vdso(), in_kernel();
		else if (!strcmp(mode, "probes"))
			in_probes();
		else if (!strcmp(mode, "stub"))
			in_stub();
		else if (!strcmp(mode, "threads"))
			run_threads();
		else if (!strcmp(mode, "periodic"))
			keep_time();
		else if (!strcmp(mode, "kernel"))
			in_kernel();
		else if (!strcmp(mode, "exec"))
			exec_with_much_memory();
		else if (!strcmp(mode, "naps"))
			FOR_CPU(span_ns)
		work(), nap();
		check(write(1, "done\n", 5) == 5, "write");
		if (!is_prompted)
			break;
	}
	return 0;
}
