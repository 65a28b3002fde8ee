// Unless shadow stacks are in play, the compiler ends __builtin_eh_return with a plain return. So did libgcc up to 10.
#include "common.h"

extern char landing[];
char *landing_stack;
long attempt(long x);

FN long caught(long x)
{
	KEEP(x);
	return x + 1;
}

FN void land(void)
{
	char *own_stack = (char *)__builtin_frame_address(0) + 2 * sizeof(void *);
	long distance = landing_stack - own_stack;
	KEEP(distance);
	__builtin_eh_return(distance, landing);
}

void (*volatile lander)(void) = land;

FN long fail(long x)
{
	lander();
	KEEP(x);
	return x;
}

int main(void)
{
	long sum = 0;
	for (long i = 0; i < 100; i++)
		sum += attempt(i);
	printf("%ld\n", sum);
	return 0;
}
