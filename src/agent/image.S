// The agent's flat image, as data inside weft.
	.section .rodata
	.globl agent_image, agent_image_size
	.balign 16
agent_image:
	.incbin AGENT_IMAGE
1:	.balign 8
agent_image_size:
	.quad 1b - agent_image

	.section .note.GNU-stack, "", %progbits
