#include "unwinder/arch.h"

bool unwinder_is_signal_return(const void *code, size_t readable)
{
	// mov $__NR_rt_sigreturn, %rax; syscall
	static const uint8_t expected[] = {0x48, 0xc7, 0xc0, __NR_rt_sigreturn, 0, 0, 0, 0x0f, 0x05};
	return readable >= sizeof(expected) && !__builtin_memcmp(code, expected, sizeof(expected));
}
