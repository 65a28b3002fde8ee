// Each generation does some work and replaces itself with the next.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#define FN __attribute__((noinline, noipa))
#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")

FN long work(long x)
{
	KEEP(x);
	return x * 7 % 4093;
}
FN void replace(char *self, int left)
{
	char arg[16];
	sprintf(arg, "%d", left);
	execl(self, self, arg, (char *)0);
	exit(1);
}
int main(int argc, char **argv)
{
	int left = atoi(argv[1]);
	long x = left;
	for (int i = 0; i < 100; i++)
		x = work(x + i);
	printf("%d %ld\n", left, x);
	fflush(stdout);
	if (left)
		replace(argv[0], left - 1);
	return 3;
}
