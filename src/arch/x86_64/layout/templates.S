// The probe bodies that are copied to the start of each stub area.
#include "arch/x86_64/protocol/bodies.inc"

	.text
	.globl plain_template, fenced_template, gated_template, gated_fenced_template
	bodies .Lplain, 0, 0
	bodies .Lfenced, 1, 0
	bodies .Lgated, 0, 1
	bodies .Lgated_fenced, 1, 1
	.set plain_template, .Lplain
	.set fenced_template, .Lfenced
	.set gated_template, .Lgated
	.set gated_fenced_template, .Lgated_fenced

	.section .note.GNU-stack, "", @progbits
