#include "target/sleepers.h"

#include "arch/machine.h"
#include "target/procfs.h"
#include <inttypes.h>
#include <sys/socket.h>
#include <sys/syscall.h>

enum {
	// To be so late now and then is within what the scheduler does anyway.
	HARMLESS_TIMEOUT_MS = 4
};

static bool socket_has_timeout(int pid_fd, uint64_t remote_fd)
{
	AUTO_CLOSE int fd = (int)syscall(SYS_pidfd_getfd, pid_fd, (int)remote_fd, 0);
	struct timeval timeout;
	socklen_t size = sizeof(timeout);
	if (fd < 0)
		return true;
	return !getsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, &size) && (timeout.tv_sec || timeout.tv_usec);
}

// Opening and closing another kind of file could change it, as by dropping a lock.
static bool receiving_minds(pid_t tid, int pid_fd, uint64_t remote_fd)
{
	AUTO_FREE char *path = must_format("/proc/%d/fd/%d", tid, (int)remote_fd);
	char target[sizeof("socket:")] = "";
	bool is_socket = readlink(path, target, sizeof(target) - 1) > 0 && !strcmp(target, "socket:");
	return is_socket && socket_has_timeout(pid_fd, remote_fd);
}

static bool goes_on_unharmed(uint64_t number)
{
	static const uint16_t numbers[] = {
		SYS_futex,         SYS_nanosleep, SYS_clock_nanosleep, SYS_restart_syscall,
		SYS_ppoll,         SYS_pselect6,  SYS_wait4,           SYS_waitid,
		SYS_rt_sigsuspend, SYS_flock,     SYS_fcntl,           MACHINE_OLD_WAITING_SYSCALLS,
	};
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (numbers[i] == number)
			return true;
	return false;
}

static bool call_minds(pid_t tid, int pid_fd, uint64_t number, const uint64_t arguments[4])
{
	switch (number) {
	case MACHINE_OLD_EPOLL_WAIT:
	case SYS_epoll_pwait:
		return (int)arguments[3] > HARMLESS_TIMEOUT_MS;
	case SYS_rt_sigtimedwait:
		return arguments[2] != 0;
	case SYS_recvfrom:
		return (arguments[3] & MSG_WAITALL) || receiving_minds(tid, pid_fd, arguments[0]);
	case SYS_recvmsg:
		return (arguments[2] & MSG_WAITALL) || receiving_minds(tid, pid_fd, arguments[0]);
	case SYS_read:
	case SYS_readv:
	case SYS_accept:
	case SYS_accept4:
		return receiving_minds(tid, pid_fd, arguments[0]);
	default:
		return !goes_on_unharmed(number);
	}
}

static bool thread_minds(pid_t tid, int pid_fd)
{
	// It reads "running", or -1 for a thread that is blocked outside a call, or else the call and its arguments.
	AUTO_FREE char *text = procfs_text(tid, "syscall");
	if (*text < '0' || *text > '9')
		return false;
	char *rest = text;
	uint64_t number = strtoull(rest, &rest, 10);
	uint64_t arguments[4];
	for (size_t i = 0; i < ARRAY_SIZE(arguments); i++)
		arguments[i] = strtoull(rest, &rest, 16);
	return call_minds(tid, pid_fd, number, arguments);
}

bool sleepers_mind_pause(pid_t pid, int pid_fd, const struct map *spared)
{
	AUTO_VEC index_vec tids = {0};
	if (error_discard(procfs_threads(pid, &tids)))
		return true;
	VEC_EACH(tid, &tids)
		if (map_get(spared, *tid) == NO_INDEX && thread_minds((pid_t)*tid, pid_fd))
			return true;
	return false;
}
