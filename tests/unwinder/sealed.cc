// Unwinds once, through a plugin. Then it makes the library's data read-only, forbids system calls and malloc, and does
// the same again.
#include <dlfcn.h>
#include <link.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <weft-unwind.h>

#include "../programs/common.h"

static bool is_sealed;
static weft_jmp_buf target;
static void (*call_back)(void (*)());

extern "C" void *__libc_malloc(size_t);

extern "C" void *malloc(size_t size) noexcept
{
	check(!is_sealed, "an allocation");
	return __libc_malloc(size);
}

static int protect(dl_phdr_info *info, size_t, void *count)
{
	for (int i = 0; strstr(info->dlpi_name, "libweft-unwind") && i < info->dlpi_phnum; i++) {
		uintptr_t start = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;
		if (info->dlpi_phdr[i].p_type == PT_LOAD && (info->dlpi_phdr[i].p_flags & PF_W))
			*(int *)count += !mprotect((void *)(start & -4096), (start & 4095) + info->dlpi_phdr[i].p_memsz,
						   PROT_READ);
	}
	return 0;
}

FN void leave(int *destroyed)
{
	struct Guard {
		int *count;
		~Guard()
		{
			++*count;
		}
	} guard{destroyed};
	call_back([] {
		void *addresses[16];
		check(weft_backtrace(addresses, 16) >= 6, "a backtrace");
		weft_longjmp(target, 1);
	});
}

FN void unwind(int *destroyed)
{
	if (!weft_setjmp(target))
		leave(destroyed);
}

int main(int, char **argv)
{
	call_back = (void (*)(void (*)()))dlsym(dlopen(argv[1], RTLD_NOW), "call_back");
	int destroyed = 0, segments = 0;
	for (;;) {
		unwind(&destroyed);
		if (destroyed == 2)
			break;
		dl_iterate_phdr(protect, &segments);
		check(segments > 0 && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT), "the seal");
		is_sealed = true;
	}
	syscall(SYS_exit, write(STDOUT_FILENO, "sealed\n", 7) != 7);
}
