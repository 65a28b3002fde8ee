// A plugin with a constructor and a destructor.
#define _GNU_SOURCE
#define FN __attribute__((noinline, noipa))
#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")

static volatile long factor;
FN long red_step(long x)
{
	return x * factor + 3;
}
FN long red_run(long x)
{
	x = red_step(x);
	KEEP(x);
	return x;
}
FN __attribute__((constructor)) void red_init(void)
{
	factor = red_step(0);
}
FN __attribute__((destructor)) void red_fini(void)
{
	factor = 0;
}
