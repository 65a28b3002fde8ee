// The system calls that the agent must see. Assembly includes this file too.
#pragma once

#include <asm/unistd.h>

// Tracing is unsafe unless every place that makes one of these is hooked.
#define VITAL_SYSCALLS __NR_clone, __NR_clone3, __NR_fork, __NR_vfork, __NR_rt_sigaction
#define MAPPING_SYSCALLS __NR_mmap, __NR_mremap, __NR_munmap, __NR_mprotect, __NR_pkey_mprotect, __NR_madvise
#define HOOKED_SYSCALLS                                                                                                \
	VITAL_SYSCALLS, __NR_exit, __NR_exit_group, __NR_rt_sigreturn, __NR_execve, __NR_execveat, __NR_arch_prctl,    \
		__NR_prctl, __NR_seccomp, __NR_setrlimit, __NR_prlimit64, MAPPING_SYSCALLS
