// The library's ways in and out. It has no note for shadow stacks, so the loader turns those off: a landing pad is
// reached without returning.

#define AT(number, base) (8 * (number))(base)
// An odd number of words, which aligns the stack.
#define ARRAY_SIZE (8 * 17)

// `next` is the register of the first argument that the entry point does not have.
.macro entry name, target, next
	.globl \name
	.type \name, @function
	.balign 16
\name:
	.cfi_startproc
	sub $ARRAY_SIZE, %rsp
	.cfi_adjust_cfa_offset ARRAY_SIZE
	mov %rbx, AT(3, %rsp)
	mov %rbp, AT(6, %rsp)
	mov %r12, AT(12, %rsp)
	mov %r13, AT(13, %rsp)
	mov %r14, AT(14, %rsp)
	mov %r15, AT(15, %rsp)
	lea ARRAY_SIZE + 8(%rsp), %rax
	mov %rax, AT(7, %rsp)
	mov ARRAY_SIZE(%rsp), %rax
	mov %rax, AT(16, %rsp)
	mov %rsp, \next
	call \target
	add $ARRAY_SIZE, %rsp
	.cfi_adjust_cfa_offset -ARRAY_SIZE
	ret
	.cfi_endproc
	.size \name, . - \name
.endm

	.text
	entry _Unwind_RaiseException, phases_raise, %rsi
	entry _Unwind_ForcedUnwind, phases_force, %rcx
	entry _Unwind_Resume, phases_resume, %rsi
	entry _Unwind_Resume_or_Rethrow, phases_rethrow, %rsi
	entry _Unwind_Backtrace, backtrace_visit, %rdx
	entry weft_backtrace, backtrace_store, %rdx
	entry weft_setjmp, jump_save, %rsi

	.globl unwinder_install
	.hidden unwinder_install
	.type unwinder_install, @function
	.balign 16
unwinder_install:
	.cfi_startproc
	// A signal that comes here finds the frame that is about to go on.
	mov AT(16, %rdi), %rcx
	mov AT(7, %rdi), %rsi
	.cfi_def_cfa %rsi, 0
	.cfi_register %rip, %rcx
	// DW_CFA_expression: the register is saved at DW_OP_breg5 (%rdi) plus an offset, of two bytes.
	.irp number, 3, 6, 12, 13, 14, 15
	.cfi_escape 0x10, \number, 3, 0x75, 0x80 | 8 * \number, 0
	.endr
	mov AT(0, %rdi), %rax
	mov AT(1, %rdi), %rdx
	mov AT(3, %rdi), %rbx
	mov AT(6, %rdi), %rbp
	mov AT(12, %rdi), %r12
	mov AT(13, %rdi), %r13
	mov AT(14, %rdi), %r14
	mov AT(15, %rdi), %r15
	// The array is about to be below the stack pointer, where a signal may overwrite it.
	.irp number, 3, 6, 12, 13, 14, 15
	.cfi_same_value \number
	.endr
	mov %rsi, %rsp
	jmp *%rcx
	.cfi_endproc
	.size unwinder_install, . - unwinder_install

	.section .note.GNU-stack, "", @progbits
