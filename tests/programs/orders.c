// Calls `order` for every combination of some values, in two threads, and `descend` recursively.
// Usage: orders [FURTHER_CALLS [DEPTH]]
#include "common.h"

static const long AMOUNTS[] = {INT64_MIN, -4097, -1, 0, 1, 4096, 4097, 1L << 40};
static const unsigned CODES[] = {0, 7, 0x80000000, 0xffffffff};
static const char *const ITEMS[] = {"tea", "teapot", "", NULL, (const char *)8};

FN long price(long amount)
{
	return amount / 2;
}

FN long order(long amount, unsigned code, const char *item, signed char sign)
{
	KEEP(item);
	long due = price(amount);
	KEEP(due);
	return due + code + sign;
}

FN int descend(int depth)
{
	int below = depth ? descend(depth - 1) : 0;
	KEEP(below);
	return below + 1;
}

static void *shop(void *unused)
{
	for (int i = 0; i < 8 * 4 * 5; i++)
		order(AMOUNTS[i % 8], CODES[i / 8 % 4], ITEMS[i / 32], (signed char)(i % 3 - 1));
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	pthread_create(&thread, NULL, shop, NULL);
	shop(NULL);
	pthread_join(thread, NULL);
	for (long i = 0; i < (argc > 1 ? atol(argv[1]) : 0); i++)
		price(i);
	printf("%d\n", descend(argc > 2 ? atoi(argv[2]) : 9));
	return 0;
}
