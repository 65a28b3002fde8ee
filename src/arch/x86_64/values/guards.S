// Pieces of the probes for --when, which probes.c copies. Each is a struct snippet.
#include "arch/x86_64/protocol/bodies.inc"

.macro snippet name
	.balign 4
	.globl \name
\name:
	.long 9f - 8f
8:
.endm

// From the key in rax, leaves the table in rax and the number of the key's word in rcx. The flags stay.
.macro find_claim
	mov %eax, %ecx
	bswap %ecx
	lea (%rax,%rcx), %ecx
	movzwl %cx, %ecx
	mov %gs:PROBE_CLAIMS, %rax
.endm

	.section .rodata

snippet guard_begin
	spill
	.if . - 8b - GUARD_SPILLED
	.error "locate.c undoes a guard by this offset"
	.endif
	lahf
	seto %al
	mov %rax, %gs:PROBE_GUARD_FLAGS
	.if . - 8b - GUARD_BEGUN
	.error "locate.c undoes a guard by this offset"
	.endif
9:

// Leaves rcx and rdx as they are.
snippet guard_end
	mov %gs:PROBE_GUARD_FLAGS, %rax
	add $0x7f, %al
	sahf
	mov %gs:PROBE_RAX, %rax
9:

// These two come before and after the load of the stack's top, and turn a g into its frame's key.
snippet key_begin
	mov %rax, %rcx
9:

snippet key_end
	not %rax
	lea (%rsp,%rax), %eax
	// The depth goes above the address, and also into the half that chooses the word.
	lea (%rcx,%rax,8), %rcx
	bswap %rax
	lea (%rax,%rcx), %rax
9:

// The next three begin with the key in rax.
snippet claim_take
	mov %rax, %rdx
	find_claim
	lea (%rax,%rcx,8), %rcx
	xor %eax, %eax
	lock cmpxchg %rdx, (%rcx)
	je 1f
	cmp %rax, %rdx
	je 1f
	movq $CLAIM_SHARED, (%rcx)
1:	mov %gs:PROBE_RCX, %rcx
	mov %gs:PROBE_RDX, %rdx
9:

snippet claim_release
	mov %rax, %rdx
	find_claim
	lea (%rax,%rcx,8), %rcx
	mov %rdx, %rax
	xor %edx, %edx
	cmp %rax, (%rcx)
	jne 1f
	lock cmpxchg %rdx, (%rcx)
1:	flag_depth 0
	mov %gs:PROBE_RCX, %rcx
	mov %gs:PROBE_RDX, %rdx
9:

// Leaves rcx zero unless the frame may have been claimed, or a tail call has flagged it. The flags stay.
snippet claim_peek
	find_claim
	mov (%rax,%rcx,8), %rcx
	movzwl %sp, %eax
	movzbl %gs:PROBE_TAIL_FLAGS(%rax), %eax
	lea (%rcx,%rax,2), %rcx
9:

snippet plain_return
	ret
9:

	.section .note.GNU-stack, "", @progbits
