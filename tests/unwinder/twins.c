// To be preloaded. On a timer, it unwinds the program with both libgcc and the library that UNWINDER names, and ends it
// if any frame differs. At its exit it prints the number of frames, and of distinct addresses.
#include <dlfcn.h>
#include <sys/time.h>

#include "../programs/common.h"

enum {
	MOST_FRAMES = 512,
	SEEN_SIZE = 1 << 20
};

static const int PRESERVED[] = {3, 6, 12, 13, 14, 15};

struct frame {
	uintptr_t pc, sp, lsda, function, registers[6];
	long is_interrupted;
};

static struct unwinder {
	int (*backtrace)(int (*)(void *, void *), void *);
	uintptr_t (*pc)(void *, int *), (*sp)(void *), (*lsda)(void *), (*function)(void *), (*get)(void *, int);
	int count;
	struct frame frames[MOST_FRAMES];
} both[2];

static long frames, addresses;
static char seen[SEEN_SIZE];
static _Atomic int is_busy;

static int note_frame(void *context, void *argument)
{
	struct unwinder *with = argument;
	int is_interrupted;
	struct frame frame = {.pc = with->pc(context, &is_interrupted)};
	if (frame.pc) {
		frame = (struct frame){frame.pc, with->sp(context), with->lsda(context), with->function(context)};
		frame.is_interrupted = is_interrupted;
		for (int i = 0; i < 6; i++)
			frame.registers[i] = with->get(context, PRESERVED[i]);
	}
	with->frames[with->count++] = frame;
	return with->count == MOST_FRAMES;
}

static void compare(int number)
{
	if (__atomic_exchange_n(&is_busy, 1, __ATOMIC_ACQUIRE))
		return;
	for (int i = 0; i < 2; i++) {
		both[i].count = 0;
		both[i].backtrace(note_frame, &both[i]);
	}
	check(both[0].count == both[1].count, "the number of frames");
	// The first frame is this one, whose registers have changed in between.
	for (int i = 1; i < both[0].count; i++) {
		// Where there is no unwind entry, libgcc keeps the start of the function before.
		if (i + 1 == both[0].count && !both[1].frames[i].function)
			both[0].frames[i].function = 0;
		check(!memcmp(&both[0].frames[i], &both[1].frames[i], sizeof(struct frame)), "a frame");
		frames++;
		addresses += !seen[both[0].frames[i].pc % SEEN_SIZE];
		seen[both[0].frames[i].pc % SEEN_SIZE] = 1;
	}
	is_busy = 0;
}

static void load(struct unwinder *unwinder, const char *path)
{
	void *library = dlopen(path, RTLD_NOW | RTLD_DEEPBIND);
	check(library != NULL, path);
	unwinder->backtrace = dlsym(library, "_Unwind_Backtrace");
	unwinder->pc = dlsym(library, "_Unwind_GetIPInfo");
	unwinder->sp = dlsym(library, "_Unwind_GetCFA");
	unwinder->lsda = dlsym(library, "_Unwind_GetLanguageSpecificData");
	unwinder->function = dlsym(library, "_Unwind_GetRegionStart");
	unwinder->get = dlsym(library, "_Unwind_GetGR");
}

__attribute__((constructor)) static void begin(void)
{
	load(&both[0], "libgcc_s.so.1");
	load(&both[1], getenv("UNWINDER"));
	check(both[0].backtrace != both[1].backtrace, "two unwinders");
	compare(0);
	signal(SIGPROF, compare);
	timer_t timer;
	timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF}, &timer);
	timer_settime(timer, 0, &(struct itimerspec){{0, 500000}, {0, 500000}}, NULL);
}

__attribute__((destructor)) static void end(void)
{
	fprintf(stderr, "%ld %ld\n", frames, addresses);
}
