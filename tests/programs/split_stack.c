// Built with -fsplit-stack, it goes deep enough to need many pieces of stack.
#include "common.h"

static volatile int bias;

FN int leaf(int x)
{
	return x + bias;
}

FN int descend(int depth)
{
	volatile char room[2000];
	room[0] = 1;
	return depth ? descend(depth - 1) + leaf(room[0]) : 0;
}

FN int shallow(int x)
{
	return leaf(x) + bias;
}

int main(void)
{
	int sum = 0;
	for (int i = 0; i < 3; i++)
		sum += descend(1000) + shallow(i);
	printf("%d\n", sum);
	return 0;
}
