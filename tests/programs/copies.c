// Calls an ifunc.
#include "common.h"

int main(void)
{
	void *(*volatile copy)(void *, const void *, size_t) = memcpy;
	char from[100] = "text", to[100];
	for (int i = 0; i < 1000; i++)
		copy(to, from, sizeof(to));
	return to[0] != 't';
}
