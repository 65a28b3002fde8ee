// A plugin with a constructor and a destructor.
#define _GNU_SOURCE
#define FN __attribute__((noinline, noipa))
#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")

static volatile long factor;
FN long blue_step(long x)
{
	return x * factor + 5;
}
FN long blue_run(long x)
{
	x = blue_step(x);
	KEEP(x);
	return x;
}
FN __attribute__((constructor)) void blue_init(void)
{
	factor = blue_step(0);
}
FN __attribute__((destructor)) void blue_fini(void)
{
	factor = 0;
}
