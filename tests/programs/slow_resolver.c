// With LIBRARY, an ifunc whose resolver takes a while. The loader runs that before it tells weft of the library.
#include "common.h"

long resolved(void);

#ifdef LIBRARY
static long answer(void)
{
	return 42;
}

static long (*resolver(void))(void)
{
	for (long i = 0; i < 200000000; i++)
		KEEP(i);
	return answer;
}

long resolved(void) __attribute__((ifunc("resolver")));
#else
int main(void)
{
	return resolved() != 42;
}
#endif
