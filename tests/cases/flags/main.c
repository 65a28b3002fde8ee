// Towers of Hanoi, with moves reported through a function pointer.
#define _GNU_SOURCE
#include <stdio.h>

long moves;
void nothing(void)
{
}
void record(int from, int to)
{
	moves += from * 3 + to;
	nothing();
}
void hanoi(int n, int from, int to, void (*report)(int, int))
{
	if (n == 0)
		return;
	hanoi(n - 1, from, 3 - from - to, report);
	report(from, to);
	hanoi(n - 1, 3 - from - to, to, report);
}
int main(void)
{
	hanoi(9, 0, 2, record);
	printf("%ld\n", moves);
	return 0;
}
