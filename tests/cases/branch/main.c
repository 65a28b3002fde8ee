// String and list helpers whose branches land in their first or last bytes.
#define _GNU_SOURCE
#include <stdio.h>
#define FN __attribute__((noinline, noipa))

struct node {
	struct node *volatile next;
};
FN int length(const volatile char *s)
{
	long n = 0;
	while (s[n])
		n++;
	return n;
}
FN int count_nodes(struct node *p)
{
	int n = 0;
	do {
		n++;
		p = p->next;
	} while (p);
	return n;
}
FN void drain(volatile int *p)
{
	int v;
	do {
		v = *p - 1;
		*p = v;
	} while (v);
}
FN void bump(volatile int *p)
{
	*p += 3;
}
FN void bump_if(volatile int *p, int yes)
{
	if (yes)
		*p = *p * 5 % 1001;
}
FN void forward_if(volatile int *p, int yes)
{
	if (yes)
		bump(p);
}
int main(void)
{
	struct node n[6] = {{n + 1}, {n + 2}, {n + 3}, {n + 4}, {n + 5}, {0}};
	int acc = 1, left;
	long sum = 0;
	for (int i = 0; i < 600; i++) {
		sum += length("ordinary" + i % 9) + count_nodes(n + i % 6);
		left = 1 + i % 7;
		drain(&left);
		bump_if(&acc, i & 1);
		forward_if(&acc, i % 3 == 0);
	}
	printf("%ld %d\n", sum, acc);
	return 0;
}
