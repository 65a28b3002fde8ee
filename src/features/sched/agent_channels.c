#include "features/sched/agent_channels.h"

#include <asm/stat.h>
#include <linux/errno.h>
#include <linux/futex.h>
#include <linux/in.h>
#include <linux/in6.h>

#include "agent/events.h"
#include "features/sched/agent_arch.h"
#include "features/sched/format.h"
#include "features/sched/point_ids.h"

// These have no header of the kernel's.
enum {
	FAMILY_UNIX = 1,
	FAMILY_INET = 2,
	FAMILY_INET6 = 10,
	TYPE_MASK = 0170000,
	TYPE_FIFO = 0010000,
	TYPE_CHARACTER = 0020000,
	TYPE_SOCKET = 0140000,
	PID_IN_SIGINFO = 4, // in words of 32 bits
};

union address {
	uint16_t family;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct channel {
	uint64_t values[CHANNEL_VALUE_COUNT];
};

static struct channel channel_of(uint64_t detail, uint64_t key)
{
	return (struct channel){.values = {[CHANNEL_DETAIL] = detail, [CHANNEL_KEY] = key}};
}

static bool read_address(long number, uint64_t fd, union address *address)
{
	int size = sizeof(*address);
	return !machine_syscall(number, fd, (uint64_t)address, (uint64_t)&size, 0, 0, 0);
}

// The two ends of a connection may differ in family, so only the part that IPv6 shares with IPv4 counts.
static uint64_t endpoint_of(const union address *address)
{
	bool is_v4 = address->family == FAMILY_INET;
	uint32_t host = is_v4 ? address->v4.sin_addr.s_addr : address->v6.sin6_addr.in6_u.u6_addr32[3];
	return (uint64_t)host << 16 | address->v4.sin_port;
}

static struct channel describe_socket(uint64_t fd, uint64_t inode, bool gives)
{
	union address own = {0}, peer = {0};
	if (read_address(__NR_getsockname, fd, &own) && own.family == FAMILY_UNIX)
		return channel_of(CHANNEL_UNIX, inode);
	bool is_internet = own.family == FAMILY_INET || own.family == FAMILY_INET6;
	if (!is_internet || !read_address(__NR_getpeername, fd, &peer))
		return channel_of(CHANNEL_NETWORK, 0);
	uint64_t from = endpoint_of(gives ? &own : &peer), to = endpoint_of(gives ? &peer : &own);
	return channel_of(CHANNEL_NETWORK, hash_mix(hash_mix(0, from), to));
}

static struct channel describe_descriptor(uint64_t fd, bool gives)
{
	struct stat status = {0};
	if (machine_syscall(__NR_fstat, fd, (uint64_t)&status, 0, 0, 0, 0))
		return channel_of(CHANNEL_NONE, 0);
	switch (status.st_mode & TYPE_MASK) {
	case 0:
		return channel_of(CHANNEL_COUNTER, (uint32_t)fd);
	case TYPE_FIFO:
		return channel_of(CHANNEL_PIPE, hash_mix(hash_mix(0, status.st_dev), status.st_ino));
	case TYPE_SOCKET:
		return describe_socket(fd, status.st_ino, gives);
	case TYPE_CHARACTER:
		return channel_of(CHANNEL_NONE, 0);
	default:
		return channel_of(CHANNEL_FILE, 0);
	}
}

static struct channel describe_transfer(const struct finished_syscall *call, bool gives)
{
	struct channel channel = describe_descriptor(call->arguments[0], gives);
	channel.values[CHANNEL_DETAIL] |= (gives ? CHANNEL_GIVES : 0) | (call->result < 0 ? CHANNEL_FAILED : 0);
	return channel;
}

static struct channel describe_futex(const struct finished_syscall *call)
{
	uint32_t operation = (uint32_t)call->arguments[1], command = operation & FUTEX_CMD_MASK;
	bool waits = command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET;
	bool wakes = (command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET) && call->result > 0;
	if (call->result == -ETIMEDOUT || call->result == -EINTR)
		return channel_of(CHANNEL_FAILED, 0);
	if ((operation & FUTEX_PRIVATE_FLAG) || !(waits || wakes))
		return channel_of(CHANNEL_NONE, 0);
	struct channel channel = channel_of(CHANNEL_FUTEX | (wakes ? CHANNEL_GIVES : 0), call->arguments[0]);
	channel.values[CHANNEL_EXPECTED] = (uint32_t)call->arguments[2];
	return channel;
}

// The kernel has just written the child's id there.
static struct channel describe_waitid(const struct finished_syscall *call)
{
	const int32_t *info = (const int32_t *)call->arguments[2];
	int32_t pid = !call->result && info ? info[PID_IN_SIGINFO] : 0;
	return channel_of(pid > 0 ? CHANNEL_END : CHANNEL_NONE, (uint64_t)pid);
}

static struct channel describe(uint32_t number, const struct finished_syscall *call)
{
	switch (number) {
	case __NR_read:
	case __NR_readv:
	case __NR_recvfrom:
	case __NR_recvmsg:
	case __NR_recvmmsg:
		return describe_transfer(call, false);
	case __NR_write:
	case __NR_writev:
	case __NR_sendto:
	case __NR_sendmsg:
	case __NR_sendmmsg:
	case __NR_sendfile:
		return describe_transfer(call, true);
	case __NR_futex:
		return describe_futex(call);
	case __NR_wait4:
		return call->result > 0 ? channel_of(CHANNEL_END, (uint64_t)call->result) : channel_of(CHANNEL_NONE, 0);
	case __NR_waitid:
		return describe_waitid(call);
	default:
		return channel_of(syscall_polls(number) && call->result <= 0 ? CHANNEL_FAILED : CHANNEL_NONE, 0);
	}
}

void channels_note(struct agent_thread *thread, uint32_t number)
{
	if (!agent_has_recorder() || !atomic_load_explicit(&agent_control()->may_examine_files, memory_order_relaxed))
		return;
	struct finished_syscall call = syscall_probe_read_end(&thread->probe);
	struct channel channel = describe(number, &call);
	if (channel.values[CHANNEL_DETAIL])
		events_write_values(thread, POINT_WORD(POINT_CHANNEL, 0), (uint32_t)thread->probe.sp, channel.values,
				    CHANNEL_VALUE_COUNT);
}
