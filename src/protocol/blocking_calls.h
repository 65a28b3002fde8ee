// Which system calls can sleep. Nearly any can, for a disk or a lock of the kernel's, and so can
// one that is newer than weft. So it is the exceptions that are listed.
#pragma once

#include "arch/machine.h"
#include "base/util.h"

static inline bool syscall_can_block(uint64_t number)
{
	// clang-format off
	static const uint16_t exceptions[] = {
		// These only read or set a little state.
		__NR_getpid, __NR_getppid, __NR_gettid, __NR_getuid, __NR_geteuid, __NR_getgid, __NR_getegid,
		__NR_getcpu, __NR_getrusage, __NR_times, __NR_clock_gettime, __NR_clock_getres, __NR_gettimeofday,
		__NR_rt_sigprocmask, __NR_rt_sigpending, __NR_sigaltstack, __NR_tkill, __NR_tgkill,
		__NR_set_tid_address, __NR_set_robust_list, __NR_rseq, __NR_sched_yield, __NR_umask,
		// These do not simply return, or weft may leave the process in them.
		MACHINE_SPAWN_SYSCALLS, __NR_execve, __NR_execveat, __NR_exit, __NR_exit_group, __NR_rt_sigreturn,
		__NR_rt_sigaction, __NR_prctl, __NR_seccomp, __NR_setrlimit, __NR_prlimit64, MACHINE_SET_THREAD_REGISTER,
	};
	// clang-format on
	for (size_t i = 0; i < ARRAY_SIZE(exceptions); i++)
		if (exceptions[i] == number)
			return false;
	return true;
}
