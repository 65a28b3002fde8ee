// Jumps through tables other than a compiler's own.
#include "common.h"

FN int twice(int x)
{
	return 2 * x;
}

#define INTERPRETER(name, type)                                                                                        \
	FN int name(const unsigned char *code)                                                                         \
	{                                                                                                              \
		static const type offsets[] = {&&add - &&add, &&doubled - &&add, &&halt - &&add};                      \
		int value = 0;                                                                                         \
		goto *(&&add + offsets[*code++]);                                                                      \
	add:                                                                                                           \
		value += *code++;                                                                                      \
		goto *(&&add + offsets[*code++]);                                                                      \
	doubled:                                                                                                       \
		value = twice(value);                                                                                  \
		goto *(&&add + offsets[*code++]);                                                                      \
	halt:                                                                                                          \
		return value;                                                                                          \
	}

INTERPRETER(by_ints, int)
INTERPRETER(by_shorts, short)

#define ASSEMBLY(name, body)                                                                                           \
	long name(long value, long kind);                                                                              \
	__asm__(".text\n.balign 16\n.type " #name ", @function\n" #name ": .cfi_startproc\n" body                      \
		".cfi_endproc\n.size " #name ", . - " #name "\n.balign 16\n")
#define CASES "1: lea 3(%rdi), %rax\nret\n2: lea 5(%rdi,%rdi), %rax\nret\n"

ASSEMBLY(table_first, "nop\nlea 3f(%rip), %rdx\nmovslq (%rdx,%rsi,4), %rcx\nadd %rdx, %rcx\njmp *%rcx\n"
		      "3: .long 1f - 3b, 2f - 3b\n" CASES);
ASSEMBLY(table_last, "lea 3f(%rip), %rdx\nmovslq (%rdx,%rsi,4), %rcx\nlea (%rdx,%rcx), %rcx\njmp *%rcx\n" CASES
		     ".balign 8\n3: .long 1b - 3b, 2b - 3b\n");
ASSEMBLY(table_of_bytes, "lea 3f(%rip), %rdx\nlea 1f(%rip), %rax\nmovzbl (%rdx,%rsi), %ecx\nadd %rax, %rcx\n"
			 "jmp *%rcx\n3: .byte 1f - 1f, 2f - 1f\n" CASES);
#ifdef __PIE__
ASSEMBLY(table_of_words, "lea 3f(%rip), %rdx\nadd (%rdx,%rsi,8), %rdx\njmp *%rdx\n3: .quad 1f - 3b, 2f - 3b\n" CASES);
#else
ASSEMBLY(table_of_words, "jmp *3f(,%rsi,8)\n3: .quad 1f, 2f\n" CASES);
#endif

int main(void)
{
	long sum = 0;
	for (unsigned char i = 0; i < 100; i++) {
		const unsigned char code[] = {0, i, 1, 0, 3, 1, 2};
		sum += by_ints(code) + by_shorts(code);
		sum += table_first(i, i % 2) + table_last(i, i % 2) + table_of_bytes(i, i % 2) +
		       table_of_words(i, i % 2);
	}
	printf("%ld\n", sum);
	return 0;
}
