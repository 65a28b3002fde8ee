// Static probes with every kind of operand. With an argument, it prints its semaphore for each line of its input.
#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

#include "common.h"

#define SEMAPHORE(name) volatile unsigned short shop_##name##_semaphore __attribute__((section(".probes")))

SEMAPHORE(open);
SEMAPHORE(sale__done);
SEMAPHORE(memory);
SEMAPHORE(wild);

long stock = -12;
short shelves[4] = {5, 6, -7, 8};

FN void sell(int count, const char *item)
{
	if (shop_sale__done_semaphore)
		STAP_PROBE3(shop, sale__done, count, item, 42);
}

FN void inspect(long *pointer, long index, long *wild)
{
	STAP_PROBE4(shop, memory, stock, pointer[1], shelves[index], (unsigned char)(200 + index));
	// Untraced, this operand is never loaded.
	// clang-format off
	__asm__ volatile(STAP_PROBE_ASM(shop, wild, 8@16(%0) 8@%%cr3) : : "r"(wild));
	// clang-format on
}

int main(int argc, char **argv)
{
	STAP_PROBE(shop, open);
	for (int i = 0; i < 100; i++)
		sell(-i, i % 10 ? "tea" : "cake");
	inspect((long[]){1, 99}, 2, NULL);
	for (char line[8]; argc > 1 && fgets(line, sizeof(line), stdin); fflush(stdout)) {
		sell(0, "live");
		printf("%d\n", shop_sale__done_semaphore);
	}
	return 0;
}
