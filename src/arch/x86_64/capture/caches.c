// Flushes a block from this core's caches before another core writes it, on processors where that pays.
#include "capture/arch.h"

#include <cpuid.h>
#include <stdbool.h>

enum {
	LINE_SIZE = 64,
	EXTENDED_FEATURES = 7,
};

static bool evicts;

// AMD's cores come in groups with separate caches. Taking a line back from another group can double the cost of an
// event, where fetching it from memory adds nothing.
__attribute__((constructor)) static void look_at_processor(void)
{
	unsigned a, vendor, features, c, d;
	evicts = __get_cpuid(0, &a, &vendor, &c, &d) && vendor == signature_AMD_ebx &&
		 __get_cpuid_count(EXTENDED_FEATURES, 0, &a, &features, &c, &d) && (features & bit_CLFLUSHOPT);
}

void caches_hand_over(const void *memory, size_t size)
{
	if (evicts)
		for (const char *line = memory; line < (const char *)memory + size; line += LINE_SIZE)
			__asm__ volatile("clflushopt %0" : : "m"(*line));
}
