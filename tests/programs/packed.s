# one_byte has no room for a probe.
.globl main, one_byte
.type one_byte, @function
one_byte: ret
.size one_byte, 1
.type main, @function
main: push %rbx; call one_byte; xor %eax, %eax; pop %rbx; ret
.size main, .-main
.balign 32
.section .note.GNU-stack, "", @progbits
