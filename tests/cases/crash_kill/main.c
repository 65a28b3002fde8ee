// Does some work, prints the result and dies without running exit handlers.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
#define FN __attribute__((noinline, noipa))
#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")

FN long work(long x)
{
	KEEP(x);
	return x * 3 % 7919;
}
FN void die(void)
{
	kill(getpid(), SIGKILL);
	__asm__ volatile("");
}
FN void check(long x)
{
	if (x >= 0)
		die();
	KEEP(x);
}
FN void finish(long x)
{
	printf("%ld\n", x);
	fflush(stdout);
	check(x);
	KEEP(x);
}
int main(void)
{
	long x = 1;
	for (int i = 0; i < 12345; i++)
		x = work(x + i);
	finish(x);
	return 0;
}
