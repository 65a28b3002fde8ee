// Calls fail(), which never returns, and passes its own argument to caught() from where that lands.
	.text
	.globl attempt, landing
	.type attempt, @function
attempt:
	.irp register, rbp, rbx, r12, r13, r14, r15, rdi
	push %\register
	.endr
	mov %rsp, landing_stack(%rip)
	call fail
landing:
	mov (%rsp), %rdi
	// Deeper than fail() was, so that only the change of stacks shows that it has ended.
	sub $256, %rsp
	call caught
	add $256, %rsp
	.irp register, rdi, r15, r14, r13, r12, rbx, rbp
	pop %\register
	.endr
	ret
	.size attempt, . - attempt

	.section .note.GNU-stack, "", @progbits
