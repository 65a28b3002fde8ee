// The file IMAGE_FILE as data inside weft, under the names IMAGE and IMAGE_SIZE.
	.section .rodata
	.globl IMAGE, IMAGE_SIZE
	.balign 16
IMAGE:
	.incbin IMAGE_FILE
1:	.balign 8
IMAGE_SIZE:
	.quad 1b - IMAGE

	.section .note.GNU-stack, "", %progbits
