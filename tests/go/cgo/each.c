// Calls back into Go once per item.
#include "_cgo_export.h"
#define FN __attribute__((noinline, noipa))
#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")

FN long c_scale(long x)
{
	KEEP(x);
	return x * 1000 + 7;
}
FN long c_each(long n)
{
	long sum = 0;
	for (long i = 0; i < n; i++) {
		sum += c_scale(goVisit(i));
		KEEP(sum);
	}
	return sum;
}
