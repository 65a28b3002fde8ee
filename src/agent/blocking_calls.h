// The system calls in which a thread can sleep, which `record --sched` follows.
#pragma once

#include "arch/machine.h"
#include "base/util.h"

// clang-format off
#define BLOCKING_CALLS(X) \
	X(futex) X(read) X(write) X(readv) X(writev) X(pread64) X(pwrite64) X(preadv) X(pwritev) X(preadv2) \
	X(pwritev2) X(openat) X(ioctl) X(fcntl) X(flock) X(fsync) X(fdatasync) X(sync) X(syncfs) X(msync) \
	X(fallocate) X(ftruncate) X(sendfile) X(splice) X(copy_file_range) X(getdents64) X(accept) X(accept4) \
	X(connect) X(recvfrom) X(recvmsg) X(recvmmsg) X(sendto) X(sendmsg) X(sendmmsg) X(ppoll) X(pselect6) \
	X(epoll_pwait) X(nanosleep) X(clock_nanosleep) X(rt_sigsuspend) X(rt_sigtimedwait) X(wait4) X(waitid) \
	X(msgsnd) X(msgrcv) X(semtimedop) X(mq_timedsend) X(mq_timedreceive) X(io_getevents) X(io_uring_enter) \
	MACHINE_BLOCKING_CALLS(X)
// clang-format on

static inline bool syscall_can_block(uint64_t number)
{
#define BLOCKING_CASE(name) case __NR_##name:
	switch (number) {
		BLOCKING_CALLS(BLOCKING_CASE)
		return true;
	default:
		return false;
	}
}
