// Runs a copy of one of its own functions, as a JIT does with its templates.
#include <sys/mman.h>

#include "common.h"

extern char __start_templates[], __stop_templates[];

__attribute__((section("templates"))) FN long triple(long x)
{
	return x * 3 + 1;
}

int main(void)
{
	char *copy = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(copy, __start_templates, __stop_templates - __start_templates);
	printf("%ld %ld\n", triple(4), ((long (*)(long))copy)(5));
	return 0;
}
