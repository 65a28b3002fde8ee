// Functions that sleep in untraced code. It prints how long each took by its own clock.
#include "common.h"

int (*volatile sleeper)(useconds_t) = usleep;

FN int nap(void)
{
	int x = usleep(10000);
	KEEP(x);
	return x;
}

FN int nap_by_tail_call(void)
{
	return usleep(10000);
}

FN int helper(void)
{
	return usleep(10000);
}

FN int nap_by_two_tail_calls(void)
{
	return helper();
}

FN int nap_by_pointer(void)
{
	return sleeper(10000);
}

FN int after(void)
{
	int x = usleep(3000);
	KEEP(x);
	return x;
}

#define MEASURE(function)                                                                                              \
	for (int i = 0; i < 9; i++) {                                                                                  \
		long start = now_ns();                                                                                 \
		function();                                                                                            \
		long end = now_ns();                                                                                   \
		after();                                                                                               \
		printf("%s %ld\n", #function, end - start);                                                            \
	}

int main(void)
{
	MEASURE(nap)
	MEASURE(nap_by_tail_call)
	MEASURE(nap_by_two_tail_calls)
	MEASURE(nap_by_pointer)
	return 0;
}
