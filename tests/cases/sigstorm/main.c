// The handler does its counted work for the first 1,000 signals; later ones only call shared().
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>
#define FN __attribute__((noinline, noipa))
#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")

volatile int ticks;
volatile unsigned long handler_sum;
FN unsigned long shared(unsigned long x)
{
	KEEP(x);
	return x * 6364136223846793005ul + 1;
}
FN unsigned long leaf(unsigned long x)
{
	KEEP(x);
	return x ^ x >> 29;
}
FN unsigned long work(unsigned long x)
{
	x = leaf(shared(x));
	KEEP(x);
	return x;
}
FN void tick_leaf(void)
{
	handler_sum += ticks;
}
FN void tick_work(void)
{
	tick_leaf();
	ticks++;
}
FN void on_timer(int sig)
{
	if (ticks < 1000)
		tick_work();
	shared(sig);
	KEEP(sig);
}
int main(void)
{
	signal(SIGALRM, on_timer);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, 0);
	unsigned long x = 1;
	for (int i = 0; i < 200000; i++) {
		x = work(x);
		for (int j = 0; j < 100; j++)
			KEEP(x);
	}
	while (ticks < 1000)
		pause();
	setitimer(ITIMER_REAL, &(struct itimerval){0}, 0);
	printf("%lu %lu\n", x, handler_sum);
	return 0;
}
