// Uses memory that is not code, at addresses that a tracer may take for code's.
#include "common.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>

enum {
	PAGE = 4096,
	FILLING = 0xc3
};

#define WRITABLE (PROT_READ | PROT_WRITE)

void __libc_free(void *memory);

static char data[PAGE] __attribute__((aligned(PAGE)));
static char *vacated;
static size_t vacated_size;
static int protection;
static volatile int is_waiting;

FN int work(int x)
{
	KEEP(x);
	return x + 1;
}

// The linker is told to put this above the data, as BOLT does with the code that it rewrites.
__attribute__((section(".high"))) FN int high(int x)
{
	KEEP(x);
	return work(x) + work(x + 1);
}

// The loader calls this after it has unmapped a library and before it says so. Any other thread could do the same then.
void free(void *memory)
{
	__libc_free(memory);
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
	// The C library's stacks and heaps begin without access.
	int first_protection = protection & PROT_EXEC ? protection : PROT_NONE;
	if (!is_waiting || mmap(vacated, vacated_size, first_protection, flags, -1, 0) != vacated)
		return;
	is_waiting = 0;
	if (first_protection != protection)
		check(!mprotect(vacated, vacated_size, protection), "mprotect");
	memset(vacated, FILLING, vacated_size);
}

static void take_place_of_library(int wanted_protection)
{
	void *library = dlopen("libm.so.6", RTLD_NOW);
	Dl_info found;
	check(library && dladdr(dlsym(library, "cbrt"), &found), "the library");
	vacated = found.dli_fbase;
	const Elf64_Ehdr *header = found.dli_fbase;
	const Elf64_Phdr *segments = (const Elf64_Phdr *)(vacated + header->e_phoff);
	for (int i = 0; i < header->e_phnum; i++)
		if (segments[i].p_type == PT_LOAD)
			vacated_size = segments[i].p_vaddr + segments[i].p_memsz;
	protection = wanted_protection;
	is_waiting = 1;
	dlclose(library);
	check(!is_waiting, "taking the library's place");
}

int main(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IONBF, 0);
	if (!strcmp(argv[1], "between"))
		check(!mprotect(data, PAGE, WRITABLE) && !madvise(data, PAGE, MADV_DONTNEED), "the data");
	else
		take_place_of_library(!strcmp(argv[1], "code") ? WRITABLE | PROT_EXEC : WRITABLE);
	printf("%d\nready\n", high(1));
	if (protection & PROT_EXEC)
		getchar();
	size_t changed = 0;
	for (size_t i = 0; i < vacated_size; i++)
		changed += vacated[i] != (char)FILLING;
	printf("%zu changed\n", changed);
	return 0;
}
