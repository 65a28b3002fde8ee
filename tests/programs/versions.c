// A program in two versions. With NEW, `parse` sleeps as many microseconds as PARSE_US says,
// and `check_all` replaces `check_some`.
#include "common.h"

#ifdef NEW
#define CHECKS 80
#define check_some check_all
#else
#define PARSE_US 10000
#define CHECKS 10
#endif

// The optimiser gives it a suffix.
static __attribute__((noinline)) int parse(int unused, int microseconds)
{
	return usleep(microseconds) + 1;
}

FN int check_some(int x)
{
	return x + 1;
}

int main(void)
{
	int sum = parse(0, PARSE_US);
	for (int i = 0; i < CHECKS; i++)
		sum = check_some(sum);
	return !sum;
}
