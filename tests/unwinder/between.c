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

// A function that calls its argument, and its unwind entries, to be copied. The bytes 0x68 and 0x70 stand for the size
// of its frame, without the return address and with it.
__asm__(".section .rodata\n.balign 8\n.globl generated_code, generated_frames, generated_end\n"
	"generated_code: sub $0x68, %rsp\ncall *%rdi\nud2\n"
	"generated_frames: .long 20, 0\n.byte 1\n.asciz \"zR\"\n.byte 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0\n"
	".long 20, 28, generated_code - ., 8\n.byte 0, 0x44, 0x0e, 0x70, 0, 0, 0, 0\n.long 0\n"
	"generated_end:\n.text\n");
