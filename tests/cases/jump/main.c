// Indirect jumps that stay inside their function, including in frameless leaves.
#define _GNU_SOURCE
#include <stdio.h>
#define FN __attribute__((noinline, noipa))
#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")

FN long emit(long x)
{
	KEEP(x);
	return x % 9973;
}
FN long alu(unsigned op, long a, long b)
{
	KEEP(op);
	switch (op) {
	case 0:
		return a + b;
	case 1:
		return a - b;
	case 2:
		return a * b;
	case 3:
		return a & b;
	case 4:
		return a | b;
	case 5:
		return a ^ b;
	case 6:
		return a;
	default:
		return 0;
	}
}
FN long interpret(const unsigned char *pc, long n)
{
	static void *const labels[] = {&&inc, &&dbl, &&out, &&again, &&stop};
	const unsigned char *start = pc;
	long acc = 0;
	goto *labels[*pc++];
inc:
	acc++;
	goto *labels[*pc++];
dbl:
	acc *= 2;
	goto *labels[*pc++];
out:
	acc = emit(acc);
	goto *labels[*pc++];
again:
	if (--n)
		pc = start;
	goto *labels[*pc++];
stop:
	KEEP(acc);
	return acc;
}
int main(void)
{
	static const unsigned char code[] = {0, 1, 0, 2, 3, 4};
	long sum = 0;
	for (int i = 0; i < 800; i++)
		sum += alu(i % 8, i, 37);
	for (int i = 1; i <= 20; i++)
		sum += interpret(code, i);
	printf("%ld\n", sum);
	return 0;
}
