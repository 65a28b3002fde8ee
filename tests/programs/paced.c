// Calls each of twenty short functions a hundred times for each beat(), for four seconds of CPU time.
#include <time.h>

#define FN __attribute__((noinline, noipa))
#define FIVE(each, n) each(n##0) each(n##1) each(n##2) each(n##3) each(n##4)
#define TWENTY(each) FIVE(each, 1) FIVE(each, 2) FIVE(each, 3) FIVE(each, 4)

static volatile unsigned long state;

#define DEFINE(n)                                                                                                      \
	FN void tick##n(void)                                                                                          \
	{                                                                                                              \
		unsigned long value = state;                                                                           \
		for (int i = 0; i < 40; i++)                                                                           \
			value = value * value + n;                                                                     \
		state = value;                                                                                         \
	}
#define CALL(n) tick##n();

TWENTY(DEFINE)

FN void beat(void)
{
	for (int i = 0; i < 100; i++) {
		TWENTY(CALL)
	}
	state++;
}

int main(void)
{
	while (clock() < 4 * CLOCKS_PER_SEC)
		beat();
	return 0;
}
