#include "target/procfs.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/kcmp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

int procfs_open(pid_t pid, const char *name, int flags)
{
	AUTO_FREE char *path = must_format("/proc/%d/%s", pid, name);
	return open(path, flags | O_CLOEXEC);
}

bool procfs_read(pid_t pid, const char *name, byte_vec *text)
{
	AUTO_CLOSE int fd = procfs_open(pid, name, O_RDONLY);
	return fd >= 0 && bytes_read_all(text, fd);
}

// Returns the tab before the line's last value; or NULL.
static const char *find_status_line(const byte_vec *text, const char *key)
{
	AUTO_FREE char *label = must_format("\n%s:", key);
	const char *line = text->count ? strstr((const char *)text->items, label) : NULL;
	return line ? memrchr(line, '\t', 1 + strcspn(line + 1, "\n")) : NULL;
}

byte_vec procfs_read_status(pid_t pid)
{
	byte_vec text = {0};
	if (!procfs_read(pid, "status", &text))
		VEC_FREE(&text);
	return text;
}

uint64_t procfs_status_in(const byte_vec *status, const char *key, int base, uint64_t absent)
{
	const char *value = find_status_line(status, key);
	return value ? strtoull(value, NULL, base) : absent;
}

uint64_t procfs_status(pid_t pid, const char *key, int base, uint64_t absent)
{
	AUTO_VEC byte_vec status = procfs_read_status(pid);
	return procfs_status_in(&status, key, base, absent);
}

char procfs_state(pid_t tid)
{
	AUTO_VEC byte_vec status = procfs_read_status(tid);
	const char *state = find_status_line(&status, "State");
	if (!state)
		return 'X';
	return state[1];
}

bool procfs_has_ended(pid_t tid)
{
	char state = procfs_state(tid);
	return state == 'Z' || state == 'X';
}

static DIR *open_folder(pid_t pid, const char *name)
{
	int fd = procfs_open(pid, name, O_RDONLY | O_DIRECTORY);
	return fd < 0 ? NULL : fdopendir(fd);
}

// Closes the folder.
static void list_numbers(DIR *folder, index_vec *numbers)
{
	numbers->count = 0;
	for (struct dirent *entry = readdir(folder); entry; entry = readdir(folder))
		if (isdigit((unsigned char)entry->d_name[0]))
			VEC_PUSH(numbers, (uint32_t)strtoul(entry->d_name, NULL, 10));
	closedir(folder);
}

struct error *procfs_processes(index_vec *pids)
{
	DIR *folder = opendir("/proc");
	if (!folder)
		return error_from_errno("cannot list the processes in /proc");
	list_numbers(folder, pids);
	return NULL;
}

struct error *procfs_memory_sharers(pid_t pid, pid_t tid, index_vec *sharers)
{
	AUTO_VEC index_vec pids = {0};
	sharers->count = 0;
	if (syscall(SYS_kcmp, tid, tid, KCMP_VM, 0, 0))
		return error_from_errno("cannot tell which processes share the memory of process %d: kcmp", pid);
	TRY(procfs_processes(&pids));
	VEC_EACH(other, &pids)
		if ((pid_t)*other != pid && !syscall(SYS_kcmp, tid, *other, KCMP_VM, 0, 0))
			VEC_PUSH(sharers, *other);
	return NULL;
}

struct error *procfs_threads(pid_t pid, index_vec *tids)
{
	DIR *folder = open_folder(pid, "task");
	if (!folder) {
		if (errno == ENOENT)
			errno = ESRCH;
		return error_from_errno("cannot list the threads of process %d", pid);
	}
	list_numbers(folder, tids);
	return NULL;
}

static void parse_pids(char *text, index_vec *pids)
{
	for (;;) {
		uint32_t pid = (uint32_t)strtoul(text, &text, 10);
		if (!pid)
			return;
		VEC_PUSH(pids, pid);
	}
}

struct error *procfs_children(pid_t pid, index_vec *children)
{
	AUTO_VEC index_vec tids = {0};
	TRY(procfs_threads(pid, &tids));
	VEC_EACH(tid, &tids) {
		AUTO_FREE char *name = must_format("task/%u/children", *tid);
		AUTO_VEC byte_vec text = {0};
		if (!procfs_read(pid, name, &text)) {
			if (procfs_has_ended((pid_t)*tid))
				continue;
			return error_create(
				"cannot read /proc/%d/%s, which needs a kernel with CONFIG_PROC_CHILDREN; give "
				"each process with -p",
				pid, name);
		}
		parse_pids((char *)text.items, children);
	}
	return NULL;
}

bool procfs_has_own_pids(pid_t pid)
{
	AUTO_FREE char *path = must_format("/proc/%d/ns/pid", pid);
	struct stat ours, theirs;
	return stat("/proc/self/ns/pid", &ours) || stat(path, &theirs) || ours.st_ino != theirs.st_ino;
}

pid_t procfs_outer_tid(pid_t pid, uint32_t inner_tid)
{
	// The number comes from the process, so it is believed only if it names one of that process's threads.
	AUTO_VEC byte_vec status = procfs_read_status((pid_t)inner_tid);
	if (procfs_status_in(&status, "Tgid", 10, 0) == (uint64_t)pid &&
	    procfs_status_in(&status, "NSpid", 10, inner_tid) == inner_tid)
		return (pid_t)inner_tid;
	AUTO_VEC index_vec tids = {0};
	error_discard(procfs_threads(pid, &tids));
	VEC_EACH(tid, &tids)
		if (procfs_status((pid_t)*tid, "NSpid", 10, 0) == inner_tid)
			return (pid_t)*tid;
	return 0;
}

char *procfs_text(pid_t pid, const char *name)
{
	enum {
		MAX_LENGTH = 4096
	};
	AUTO_VEC byte_vec text = {0};
	if (!procfs_read(pid, name, &text))
		return must_strdup("");
	while (text.count && (!VEC_LAST(&text) || VEC_LAST(&text) == '\n'))
		text.count--;
	VEC_EACH(byte, &text)
		if (!*byte || *byte == '\n')
			*byte = ' ';
	return must_strndup((char *)text.items, MIN(text.count, MAX_LENGTH));
}

uint64_t procfs_program_size(pid_t pid)
{
	AUTO_FREE char *path = must_format("/proc/%d/exe", pid);
	struct stat status;
	return stat(path, &status) ? 0 : (uint64_t)status.st_size;
}

int procfs_wait_status(pid_t pid, int pid_fd)
{
	// Until its parent collects it, the status is the last field here.
	AUTO_FREE char *stat = procfs_text(pid, "stat");
	const char *last_field = strrchr(stat, ' ');
	if (last_field)
		return (int)strtol(last_field, NULL, 10);
	// From Linux 6.15 it stays with the descriptor. These are PIDFD_GET_INFO's, which older headers lack.
	const uint64_t exit_bit = 8;
	struct {
		uint64_t mask, cgroup;
		uint32_t ids[11];
		int32_t status;
	} info = {.mask = exit_bit};
	if (ioctl(pid_fd, _IOWR(0xff, 11, __typeof__(info)), &info))
		return 0;
	return info.mask & exit_bit ? info.status : 0;
}

// The process chooses these paths, so nothing is really opened until it is known to be an ordinary file.
static int open_regular(pid_t tid, const char *name, uint64_t inode)
{
	AUTO_CLOSE int handle = procfs_open(tid, name, O_PATH);
	struct stat status;
	if (handle < 0 || fstat(handle, &status))
		return -1;
	if (!S_ISREG(status.st_mode) || (inode && status.st_ino != inode))
		return -1;
	AUTO_FREE char *path = must_format("/proc/self/fd/%d", handle);
	return open(path, O_RDONLY | O_CLOEXEC);
}

// A library loaded from a memfd has no path, but its descriptor is usually still open.
static int open_among_descriptors(pid_t tid, uint64_t inode)
{
	DIR *folder = open_folder(tid, "fd");
	if (!folder)
		return -1;
	int fd = -1;
	for (struct dirent *entry = readdir(folder); entry && fd < 0; entry = readdir(folder)) {
		AUTO_FREE char *name = must_format("fd/%s", entry->d_name);
		fd = open_regular(tid, name, inode);
	}
	closedir(folder);
	return fd;
}

struct error *procfs_open_mapped(pid_t tid, const struct mapping *mapping, int *fd)
{
	AUTO_FREE char *by_range = must_format("map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);
	AUTO_FREE char *in_its_root = must_format("root%s", mapping->path);
	AUTO_FREE char *in_our_root = must_format("../self/root%s", mapping->path);
	// Stacked file systems report another inode in the map than in stat, so a path is tried without it too.
	const struct {
		const char *name;
		uint64_t inode;
	} ways[] = {{by_range, 0},
		    {in_its_root, mapping->inode},
		    {"exe", mapping->inode},
		    {in_our_root, mapping->inode},
		    {in_its_root, 0}};
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		*fd = open_regular(tid, ways[i].name, ways[i].inode);
		if (*fd >= 0)
			return NULL;
	}
	*fd = open_among_descriptors(tid, mapping->inode);
	if (*fd < 0)
		return error_create("cannot read %s: it was deleted or replaced, or is not readable", mapping->path);
	return NULL;
}

bool procfs_may_trace_any(void)
{
	return procfs_status(getpid(), "CapEff", 16, 0) >> CAP_SYS_PTRACE & 1;
}

long procfs_ptrace_scope(void)
{
	AUTO_VEC byte_vec text = {0};
	bool absent = error_discard(bytes_read_file(&text, "/proc/sys/kernel/yama/ptrace_scope"));
	return absent ? 0 : strtol((char *)text.items, NULL, 10);
}

struct error *procfs_find_live_thread(pid_t pid, pid_t *tid)
{
	uint64_t owner = procfs_status(pid, "Tgid", 10, 0);
	if (!owner)
		return error_create("there is no such process");
	if (owner != (uint64_t)pid)
		return error_create("that is a thread of process %d; give the process's id", (int)owner);
	if (pid == getpid())
		return error_create("that is weft itself");
	AUTO_VEC index_vec tids = {0};
	TRY(procfs_threads(pid, &tids));
	VEC_EACH(candidate, &tids) {
		*tid = (pid_t)*candidate;
		if (!procfs_has_ended(*tid))
			return NULL;
	}
	return error_create("it has ended");
}
