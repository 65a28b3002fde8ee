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

#ifdef HOOKED
// This makes the library one that weft must always see.
long ask_about_signal(void)
{
	long result = SYS_rt_sigaction;
	__asm__ volatile("syscall" : "+a"(result) : "D"(0) : "rcx", "r11", "memory");
	return result;
}
#endif
