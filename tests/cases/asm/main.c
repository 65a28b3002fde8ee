// Drives assembly routines that keep their constants beside their code.
#define _GNU_SOURCE
#include <stdio.h>

unsigned lookup(unsigned), checksum(void);
unsigned long add_wide(unsigned long, unsigned long);
int main(void)
{
	unsigned long sum = 0;
	for (unsigned i = 0; i < 400; i++)
		sum += lookup(i) + checksum() + add_wide(-200ul, i);
	printf("%lu\n", sum);
	return 0;
}
