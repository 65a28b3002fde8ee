// Frames that are not C++'s. Build it with -fexceptions.
#include <pthread.h>
#include <stdio.h>

static void clean(const char **name)
{
	printf(" clean %s", *name);
}

static void pop(void *name)
{
	printf(" pop %s", (char *)name);
}

void through_c(void (*function)(void))
{
	const char *name __attribute__((cleanup(clean))) = "C";
	pthread_cleanup_push(pop, "C");
	function();
	pthread_cleanup_pop(0);
}

// It keeps one of its caller's registers in another.
__asm__(".text\n.globl through_assembly\n.type through_assembly, @function\nthrough_assembly:\n"
	".cfi_startproc\n"
	"push %r12\n.cfi_adjust_cfa_offset 8\n.cfi_offset %r12, -16\n"
	"mov %rbx, %r12\n.cfi_register %rbx, %r12\n"
	"xor %ebx, %ebx\n"
	"call *%rdi\n"
	"ud2\n"
	".cfi_endproc\n.size through_assembly, . - through_assembly\n");
