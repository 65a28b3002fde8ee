// What a stopped thread runs to make one system call for the recorder. If the recorder dies at any point, the thread
// runs on from here and puts itself back as it was. struct borrowed_call is the data.
#include <asm/unistd.h>

	.section .rodata
	.globl borrowed_call_code, borrowed_call_size
	.balign 8
borrowed_call_code:
	syscall
	mov $__NR_rt_sigprocmask, %eax
	mov $2, %edi // SIG_SETMASK
	lea 1f(%rip), %rsi
	mov $0, %edx
	mov $8, %r10d
	syscall
	.set .Lsaved, 8
	.irp register, rax, rdi, rsi, rdx, r10, r8, r9, rcx, r11
	mov 1f+.Lsaved(%rip), %\register
	.set .Lsaved, .Lsaved + 8
	.endr
	jmp *1f+.Lsaved(%rip)
	.balign 8
1:
borrowed_call_size:
	.quad 1b - borrowed_call_code

	.section .note.GNU-stack, "", @progbits
