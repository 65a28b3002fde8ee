// Traced functions and their untraced copies, for measuring what probes cost. The recorder and the agent both have them.
#include "arch/x86_64/protocol/bodies.inc"

// A multiplication chain, as a function's body: it cannot overlap itself, so only the probes add to its time.
.macro work
	.rept 24
	imul %rdi, %rdi
	.endr
	mov %rdi, %rax
.endm

// Follows two pointers and updates a field, as a runtime's bookkeeping does. rdi points to itself.
.macro bookkeeping field
	mov (%rdi), %rax
	mov (%rax), %rax
	incq 8*\field(%rax)
.endm

// Small functions that each call the next. Untraced their work overlaps, and a fenced probe ends that.
.macro glue name, area, depth=GLUE_DEPTH
	.balign 32
\name:
	.ifnb \area
	{disp32} jmp .Lstub\@
	.else
	push %rbp
	mov %rsp, %rbp
	.endif
.Lbody\@:
	bookkeeping (2*\depth)
	.if \depth > 1
	call \name\()_
	.endif
	bookkeeping (2*\depth-1)
	mov %rdi, %rax
	.ifnb \area
	{disp32} jmp .Lexit\@
	.balign 64
.Lstub\@:
	thunk \area, \area\()_event, WORD_ENTER
	push %rbp
	mov %rsp, %rbp
	{disp32} jmp .Lbody\@
.Lexit\@:
	pop %rbp
	{disp32} jmp \area\()_return
	.else
	pop %rbp
	ret
	.endif
	.if \depth > 1
	glue \name\()_, \area, (\depth-1)
	.endif
.endm

.macro empty_sample name, area
	.globl \name
	.balign 64
\name:
	{disp32} jmp 1f
	.balign 64
1:	thunk \area, \area\()_event, WORD_ENTER
	mov %rdi, %rax
	{disp32} jmp \area\()_return
.endm

.macro working_sample name, area
	.globl \name
	.balign 64
\name:
	{disp32} jmp 1f
2:	work
	{disp32} jmp \area\()_return
	.balign 64
1:	thunk \area, \area\()_event, WORD_ENTER
	{disp32} jmp 2b
.endm

	.text
	.globl untraced_empty_sample, untraced_working_sample
	bodies .Lplain, 0, 0
	bodies .Lfenced, 1, 0
	empty_sample plain_empty_sample, .Lplain
	empty_sample fenced_empty_sample, .Lfenced
	working_sample fenced_working_sample, .Lfenced
	.globl fenced_glue_sample, untraced_glue_sample
	glue fenced_glue_sample, .Lfenced
	glue untraced_glue_sample

	.balign 64
untraced_empty_sample:
	mov %rdi, %rax
	ret

	.balign 64
untraced_working_sample:
	work
	ret

	.section .note.GNU-stack, "", @progbits
