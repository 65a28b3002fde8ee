// Calls its argument. Builds with different values of FRAME differ in three bytes, and in nothing else.
	.text
	.globl call_back
	.type call_back, @function
call_back:
	.cfi_startproc
	sub $FRAME, %rsp
	.cfi_adjust_cfa_offset FRAME
	// Where the row for a frame that is 32 bytes smaller would look for the return address.
	movq $0, FRAME - 32(%rsp)
	call *%rdi
	ud2
	.cfi_endproc
	.size call_back, . - call_back
	.section .note.GNU-stack, "", @progbits
