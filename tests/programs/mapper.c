// Changes its address space in the way that argv[1] names, between two rounds of calls.
#include "common.h"

#include <dlfcn.h>
#include <sys/mman.h>

enum {
	PAGE = 4096,
	ROUND = 1000
};

#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define WRITABLE (PROT_READ | PROT_WRITE)
#define RUNNABLE (PROT_READ | PROT_EXEC)

extern char _init[], etext[];
static long table[512] = {11, 22, 33};

FN long work(long x)
{
	KEEP(x);
	return x * 7 % 1013;
}

FN long replaceable(void)
{
	long x = 1;
	KEEP(x);
	return work(x) + work(x + 1);
}

static void round_of_work(void)
{
	long x = 0;
	for (int i = 0; i < ROUND; i++)
		x = work(x + i);
	for (int i = 0; i < 512; i++)
		x += table[i];
	printf("%ld\n", x);
}

// Kept as data, since weft would see it in the program's own code.
static const unsigned char SET_GS_BASE[] = {0xf3, 0x48, 0x0f, 0xae, 0xdf, 0xc3}; // wrgsbase %rdi; ret
static const unsigned char FENCE[] = {0x0f, 0xae, 0xf0, 0xc3};                   // mfence; ret

static char *generate(const unsigned char *code, size_t code_size, size_t size, size_t offset, int is_hidden)
{
	char *memory = mmap(NULL, size, WRITABLE, ANONYMOUS, -1, 0);
	memcpy(memory + offset, code, code_size);
	if (is_hidden)
		mprotect(memory, size, PROT_NONE);
	check(!mprotect(memory, size, RUNNABLE), "mprotect");
	return memory + offset;
}

#define GENERATE(code, ...) ((void (*)(void *))generate(code, sizeof(code), __VA_ARGS__))

// As an emulator does for its guest. Nothing is ever there untraced, if the program is not position-independent.
static void take_low_memory(const char *how)
{
	char *start = (char *)0x100000, *got = start;
	size_t size = 0x300000;
	if (!strcmp(how, "unmap"))
		munmap(start, size);
	else if (!strcmp(how, "protect"))
		check(mprotect(start + size - PAGE, PAGE, PROT_NONE) == -1, "mprotect of nothing");
	else if (!strcmp(how, "remap"))
		got = mremap(mmap(NULL, size, WRITABLE, ANONYMOUS, -1, 0), size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
			     start);
	else
		got = mmap(start, size, WRITABLE, ANONYMOUS | (*how == 'f' ? MAP_FIXED : MAP_FIXED_NOREPLACE), -1, 0);
	check(got == start, "the address");
}

static char *page_of(void *address)
{
	return (char *)((uintptr_t)address & -PAGE);
}

// As programs do to get huge pages: the same bytes, at the same address.
static void move_code(const char *how)
{
	char *start = page_of(_init);
	size_t size = (size_t)(page_of(etext + PAGE - 1) - start);
	if (!strcmp(how, "move-part")) {
		start = page_of(work);
		size = PAGE;
	}
	if (!strcmp(how, "move-to-file")) {
		int fd = memfd_create("huge", 0);
		check(write(fd, start, size) == (ssize_t)size, "write");
		check(mmap(start, size, RUNNABLE, MAP_PRIVATE | MAP_FIXED, fd, 0) == start, "mmap");
		return;
	}
	void *copy = mmap(NULL, size, WRITABLE, ANONYMOUS, -1, 0);
	mprotect(memcpy(copy, start, size), size, RUNNABLE);
	check(mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start, "mremap");
}

// As libraries do that hook functions.
static void replace_function(void)
{
	static const unsigned char return_42[] = {0x48, 0xb8, 42, 0, 0, 0, 0, 0, 0, 0, 0xc3};
	check(!mprotect(page_of(replaceable), 2 * PAGE, WRITABLE | PROT_EXEC), "mprotect");
	memcpy((void *)replaceable, return_42, sizeof(return_42));
}

static void pause_for_a_line(void)
{
	puts("ready");
	getchar();
}

int main(int argc, char **argv)
{
	const char *how = argv[1];
	setvbuf(stdout, NULL, _IONBF, 0);
	round_of_work();
	if (!strcmp(how, "generate-gs")) {
		GENERATE(SET_GS_BASE, PAGE, 0, 0)(table);
	} else if (!strcmp(how, "generate-gs-large")) {
		GENERATE(SET_GS_BASE, 64 << 20, (6 << 20) - 2, 0)(table);
	} else if (!strcmp(how, "generate-gs-hidden")) {
		GENERATE(SET_GS_BASE, PAGE, PAGE - sizeof(SET_GS_BASE), 1)(table);
	} else if (!strcmp(how, "generate-gs-for-later")) {
		void (*set)(void *) = GENERATE(SET_GS_BASE, PAGE, 0, 0);
		pause_for_a_line();
		set(table);
	} else if (!strcmp(how, "generate")) {
		GENERATE(FENCE, PAGE, 0, 0)(NULL);
		GENERATE(FENCE, 64 << 20, PAGE, 1)(NULL);
	} else if (!strcmp(how, "hook")) {
		replace_function();
		check(replaceable() == 42, "the hook");
	} else if (!strcmp(how, "drop-code")) {
		madvise(page_of(work), PAGE, MADV_DONTNEED);
	} else if (!strncmp(how, "move", 4)) {
		move_code(how);
		dlclose(dlopen("libm.so.6", RTLD_NOW));
		pause_for_a_line();
		round_of_work();
		pause_for_a_line();
	} else {
		take_low_memory(how);
	}
	round_of_work();
	return 0;
}
