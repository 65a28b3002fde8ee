// A library that does work before main.
#define _GNU_SOURCE
#define FN __attribute__((noinline, noipa))
#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")

static volatile long value;
FN void base_add(long x)
{
	value += x;
}
FN __attribute__((constructor)) void base_init(void)
{
	for (int i = 0; i < 7; i++) {
		base_add(i);
		KEEP(i);
	}
}
FN long base_value(void)
{
	return value + 1000;
}
