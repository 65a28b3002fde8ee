// Prints return addresses as symbol plus offset.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>
#define FN __attribute__((noinline, noipa))
#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")

FN void print_address(void *pc)
{
	Dl_info info;
	if (dladdr(pc, &info) && info.dli_sname)
		printf("%s+%ld\n", info.dli_sname, (char *)pc - (char *)info.dli_saddr);
	else
		puts("?");
	KEEP(pc);
}
FN void *who_called(void)
{
	__asm__ volatile("");
	return __builtin_return_address(0);
}
FN void dump(void)
{
	void *pcs[32];
	int n = backtrace(pcs, 32);
	printf("%d frames\n", n);
	for (int i = 0; i < 4; i++)
		print_address(i < n ? pcs[i] : 0);
	KEEP(n);
}
FN void inner(int i)
{
	dump();
	print_address(who_called());
	KEEP(i);
}
FN void outer(int i)
{
	inner(i);
	print_address(__builtin_return_address(0));
	KEEP(i);
}
int main(void)
{
	for (int i = 0; i < 5; i++)
		outer(i);
	return 0;
}
