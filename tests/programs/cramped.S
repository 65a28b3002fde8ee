// A lock function whose first instruction has no room for a probe, and which runs another program by its own system call.
#include <asm/unistd.h>

	.text
	.globl pthread_mutex_unlock
	.type pthread_mutex_unlock, @function
pthread_mutex_unlock:
	.cfi_startproc
	nop
second:
	nop
third:
	mov $__NR_execve, %eax
	syscall
	ret
	.cfi_endproc
	.size pthread_mutex_unlock, . - pthread_mutex_unlock

	.globl main
	.type main, @function
main:
	.cfi_startproc
	add $8, %rsi
	cmp $3, %edi
	mov (%rsi), %rdi
	je second
	ja third
	jmp pthread_mutex_unlock
	.cfi_endproc
	.size main, . - main

	.section .note.GNU-stack, "", @progbits
