// Built twice, it gives dwz something to share: the types that tell how alpha() gets its arguments.
#include <stdio.h>

#include "common.h"

enum colour {
	RED,
	GREEN,
	BLUE
};

struct point {
	double x, y;
};

FN int alpha(int number, struct point where, enum colour colour)
{
	KEEP(number);
	return number + (int)where.y + (int)colour;
}

int main(void)
{
	long sum = 0;
	for (int i = 0; i < 10; i++)
		sum += alpha(40 + i, (struct point){1, 2}, BLUE);
	fprintf(stdout, "%ld\n", sum);
}
