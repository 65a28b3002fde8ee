// A library for restless.c to load.
#include "common.h"

FN int inner(int x)
{
	KEEP(x);
	return x + 1;
}

int plugin(int x)
{
	return inner(x) * 2;
}
