// Functions with every kind of parameter and result. Each is called with the values that test_arguments.py expects.
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>

#include "common.h"

// Unlike FN, it lets the compiler change the function's convention.
#define PRIVATE static __attribute__((noinline))

enum colour {
	RED,
	GREEN = 5,
	BLUE = -2
};

struct pair {
	int a, b;
};

struct mixed {
	double x;
	long n;
};

struct large {
	long words[5];
};

static volatile long sink;
static volatile int one = 1;

FN int integers(signed char c, unsigned short s, int i, unsigned u, long l, uint64_t w)
{
	sink = c + s + i + u + l + w;
	return i - 1;
}

FN double reals(float f, int i, double d, bool b, enum colour colour)
{
	sink = i + b + colour;
	return f + d;
}

FN const char *strings(const char *text, char *bad, const char *none, void *pointer)
{
	sink = (long)bad + (long)none + (long)pointer;
	return text + 1;
}

FN long many(long a, long b, long c, long d, long e, long f, short g, const char *h, double x)
{
	return a + b + c + d + e + f + g + *h + (long)x;
}

FN int after_structs(struct pair p, int a, struct mixed m, double d, struct large l, long double e, int b)
{
	sink = p.a + p.b + m.n + (long)m.x + l.words[4] + (long)e + (long)d;
	return a + b;
}

FN struct large returns_large(int a, const char *text)
{
	return (struct large){{a, *text}};
}

FN float narrow(float x)
{
	return x * 2;
}

FN enum colour next_colour(enum colour colour)
{
	return colour == RED ? GREEN : BLUE;
}

FN size_t forwards(const char *text)
{
	return strlen(text);
}

FN int forwards_again(int i)
{
	return integers(0, 0, i, 0, 0, 0);
}

PRIVATE int private(int unused, int constant, int used)
{
	sink = constant * used;
	return used + 1;
}

PRIVATE int ignored(int x)
{
	sink = x;
	return x * 77;
}

FN void edge(const char *text)
{
	sink = (long)text;
}

int main(void)
{
	static char longest[5000];
	long sum = integers(-one, 65535 * one, -7 * one, 4000000000U * one, -5000000000 * one, UINT64_MAX * one);
	sum += reals(0.1f * one, 3 * one, -2.5 * one, one, BLUE * one) < 0;
	sum += *strings("a \"b\"\n", (char *)(8L * one), NULL, (void *)(0x1234L * one));
	sum += many(one, 2 * one, 3 * one, 4 * one, 5 * one, 6 * one, -7 * one, "h", 9.5 * one);
	sum += after_structs((struct pair){one, 2}, 3 * one, (struct mixed){4, 5}, 6.5 * one, (struct large){{7}}, 8,
			     9 * one);
	sum += returns_large(11 * one, &"large"[one - 1]).words[0];
	sum += narrow(1.5f * one) + next_colour(one - 1) + forwards("four") + forwards_again(20 * one);
	sum += private(one, 42, 6 * one) + private(2 * one, 42, 8 * one);
	ignored(5 * one);

	char *page = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	mprotect(page + 4096, 4096, PROT_NONE);
	edge(memcpy(page + 4092, "end", 4));
	edge(memcpy(page + 4092, "open", 4));
	edge(memset(longest, 'x', sizeof(longest) - 1));
	edge(memcpy(page, "", 1));
	printf("%ld\n", sum);
	return 0;
}
