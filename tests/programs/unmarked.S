/* Assembly with no types, sizes or unwind entries, as nasm writes it unless told otherwise. */
	.text
	.globl count_down, pick, by_pointer, digits, bare_syscall
	.balign 16
count_down:
	xor %eax, %eax
again:
	call step
	dec %edi
	jg again
	add $1000, %eax
	ret

	.balign 16
step:
	add $1000, %eax
	ret

	.balign 16
pick:
	lea cases(%rip), %rdx
	movslq (%rdx,%rdi,4), %rcx
	add %rdx, %rcx
	jmp *%rcx
first:
	mov $11, %eax
	ret
second:
	mov $22, %eax
	ret

/* Data that would pass for a function. */
	.balign 16
digits:
	.byte 0xb8, 1, 2, 3, 4, 0xc3

	.balign 16
by_pointer:
	lea 1000(%rdi), %eax
	ret

	.balign 16
bare_syscall:
	mov %rdi, %rax
	mov %rsi, %rdi
	mov %rdx, %rsi
	syscall
	ret
	.balign 16

	.section movable, "ax"
	.globl copied
copied:
	mov $33, %eax
	ret

	.section .rodata
	.balign 4
cases:
	.long first - cases, second - cases
	.section .note.GNU-stack, "", @progbits
