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

#include "arch/machine.h"

static char *parse_mapping(char *line, struct mapping *mapping)
{
	char *end = strchrnul(line, '\n'), *next = *end ? end + 1 : end, *at;
	*end = 0;
	mapping->start = strtoull(line, &at, 16);
	mapping->end = strtoull(at + (*at != 0), &at, 16);
	if (end - at > 5) {
		mapping->writable = at[2] == 'w';
		mapping->executable = at[3] == 'x';
		mapping->shared = at[4] == 's';
		mapping->file_offset = strtoull(at + 5, &at, 16);
		mapping->inode = strtoull(strchrnul(at + (*at != 0), ' '), &at, 10);
	}
	mapping->path = at + strspn(at, " ");
	return next;
}

struct error *maps_read(struct maps *maps, int fd)
{
	maps->mappings.count = maps->text.count = 0;
	if (lseek(fd, 0, SEEK_SET) < 0 || !bytes_read_all(&maps->text, fd))
		return error_from_errno("cannot read the process's memory map");
	for (char *line = (char *)maps->text.items; *line;) {
		struct mapping mapping = {0};
		line = parse_mapping(line, &mapping);
		VEC_PUSH(&maps->mappings, mapping);
	}
	errno = ESRCH;
	return maps->mappings.count ? NULL : error_from_errno("the process has ended");
}

void maps_deinit(struct maps *maps)
{
	VEC_FREE(&maps->mappings);
	VEC_FREE(&maps->text);
}

void maps_add(struct maps *maps, uint64_t start, uint64_t end)
{
	size_t at = COUNT_UP_TO(maps->mappings.items, maps->mappings.count, start, start);
	VEC_EXTEND_TO(&maps->mappings, maps->mappings.count + 1);
	struct mapping *place = &maps->mappings.items[at];
	memmove(place + 1, place, (maps->mappings.count - 1 - at) * sizeof(*place));
	*place = (struct mapping){start, end, .path = ""};
}

const struct mapping *maps_find(const struct maps *maps, uint64_t address)
{
	size_t before = COUNT_UP_TO(maps->mappings.items, maps->mappings.count, start, address);
	return before && address < maps->mappings.items[before - 1].end ? &maps->mappings.items[before - 1] : NULL;
}

bool maps_has_moved_code(const struct maps *maps, uint64_t start, uint64_t end, uint64_t inode)
{
	const struct mapping *all = maps->mappings.items;
	size_t count = maps->mappings.count, first = COUNT_UP_TO(all, count, end, start);
	for (size_t i = first; i < count && all[i].start < end; i++) {
		if (!all[i].executable || all[i].inode == inode)
			continue;
		// Code from another file is a copy if the module's data still follows. Else another module took its
		// place.
		size_t next = i;
		while (next < count && all[next].inode == all[i].inode)
			next++;
		if (!all[i].inode || (next < count && all[next].inode == inode))
			return true;
	}
	return false;
}

uint64_t maps_find_room(const struct maps *maps, uint64_t start, uint64_t end, uint64_t size)
{
	// The lowest addresses stay empty so that null pointers with an offset still fault.
	const uint64_t null_guard = 2 << 20, stack_room = 128 << 20;
	uint64_t lowest = end > MACHINE_JUMP_REACH + null_guard ? align_up(end - MACHINE_JUMP_REACH, MACHINE_PAGE_SIZE)
								: null_guard;
	uint64_t highest = MIN(start + MACHINE_JUMP_REACH, MACHINE_ADDRESS_LIMIT - MACHINE_PAGE_SIZE);
	uint64_t below = 0, above = 0, gap_start = 0;
	VEC_EACH(mapping, &maps->mappings) {
		uint64_t gap_end =
			mapping->start - (strcmp(mapping->path, "[stack]") ? 0 : MIN(stack_room, mapping->start));
		uint64_t from = MAX(gap_start, lowest), to = MIN(gap_end, highest);
		// Above a program lies the room that its heap grows into, so there the farthest place is the best.
		if (to > from && to - from >= size)
			*(to <= start ? &below : &above) = to - size;
		gap_start = mapping->end;
	}
	return below ? below : above;
}

int procfs_open(pid_t pid, const char *name, int flags)
{
	AUTO_FREE char *path = must_format("/proc/%d/%s", pid, name);
	return open(path, flags | O_CLOEXEC);
}

static bool read_file(pid_t pid, const char *name, byte_vec *text)
{
	AUTO_CLOSE int fd = procfs_open(pid, name, O_RDONLY);
	return fd >= 0 && bytes_read_all(text, fd);
}

static char *status_line(pid_t pid, const char *key, byte_vec *text)
{
	AUTO_FREE char *label = must_format("\n%s:", key);
	char *line = read_file(pid, "status", text) ? strstr((char *)text->items, label) : NULL;
	if (line)
		*strchrnul(line + 1, '\n') = 0;
	return line ? strrchr(line, '\t') : NULL;
}

uint64_t procfs_status(pid_t pid, const char *key, int base, uint64_t absent)
{
	AUTO_VEC byte_vec text = {0};
	const char *value = status_line(pid, key, &text);
	return value ? strtoull(value, NULL, base) : absent;
}

char procfs_state(pid_t tid)
{
	AUTO_VEC byte_vec text = {0};
	const char *state = status_line(tid, "State", &text);
	if (!state)
		return 'X';
	return state[1];
}

bool procfs_has_ended(pid_t tid)
{
	char state = procfs_state(tid);
	return state == 'Z' || state == 'X';
}

static void list_numbers(DIR *folder, index_vec *numbers)
{
	numbers->count = 0;
	for (struct dirent *entry; (entry = readdir(folder));)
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
	int fd = procfs_open(pid, "task", O_RDONLY | O_DIRECTORY);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	if (!folder) {
		errno = errno == ENOENT ? ESRCH : errno;
		return error_from_errno("cannot list the threads of process %d", pid);
	}
	list_numbers(folder, tids);
	return NULL;
}

struct error *procfs_children(pid_t pid, index_vec *children)
{
	AUTO_VEC index_vec tids = {0};
	TRY(procfs_threads(pid, &tids));
	VEC_EACH(tid, &tids) {
		AUTO_FREE char *name = must_format("task/%u/children", *tid);
		AUTO_VEC byte_vec text = {0};
		if (!read_file(pid, name, &text)) {
			if (procfs_has_ended((pid_t)*tid))
				continue;
			return error_create(
				"cannot read /proc/%d/%s, which needs a kernel with CONFIG_PROC_CHILDREN; give "
				"each process with -p",
				pid, name);
		}
		char *at = (char *)text.items;
		for (uint32_t child; (child = (uint32_t)strtoul(at, &at, 10));)
			VEC_PUSH(children, child);
	}
	return NULL;
}

pid_t procfs_outer_tid(pid_t pid, uint32_t inner_tid)
{
	// The number comes from the process, so it is believed only if it names one of that process's threads.
	if (procfs_status((pid_t)inner_tid, "Tgid", 10, 0) == (uint64_t)pid &&
	    procfs_status((pid_t)inner_tid, "NSpid", 10, inner_tid) == inner_tid)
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
	if (!read_file(pid, name, &text))
		return must_strdup("");
	while (text.count && (!VEC_LAST(&text) || VEC_LAST(&text) == '\n'))
		text.count--;
	VEC_EACH(byte, &text)
		if (!*byte || *byte == '\n')
			*byte = ' ';
	return must_strndup((char *)text.items, MIN(text.count, MAX_LENGTH));
}

int procfs_wait_status(pid_t pid, int pid_fd)
{
	// Until its parent collects it, the status is the last field here.
	AUTO_FREE char *stat = procfs_text(pid, "stat");
	if (strrchr(stat, ' '))
		return (int)strtol(strrchr(stat, ' '), NULL, 10);
	// From Linux 6.15 it stays with the descriptor. This is struct pidfd_info, which older headers lack.
	struct {
		uint64_t mask, cgroup;
		uint32_t ids[11];
		int32_t status;
	} info = {.mask = 8};
	return !ioctl(pid_fd, _IOWR(0xff, 11, __typeof__(info)), &info) && (info.mask & 8) ? info.status : 0;
}

// The process chooses these paths, so nothing is really opened until it is known to be an ordinary file.
static int open_regular(pid_t tid, const char *name, uint64_t inode)
{
	AUTO_CLOSE int handle = procfs_open(tid, name, O_PATH);
	struct stat status;
	if (handle < 0 || fstat(handle, &status) || !S_ISREG(status.st_mode) || (inode && status.st_ino != inode))
		return -1;
	AUTO_FREE char *path = must_format("/proc/self/fd/%d", handle);
	return open(path, O_RDONLY | O_CLOEXEC);
}

// A library loaded from a memfd has no path, but its descriptor is usually still open.
static int open_among_descriptors(pid_t tid, uint64_t inode)
{
	int folder_fd = procfs_open(tid, "fd", O_RDONLY | O_DIRECTORY), fd = -1;
	DIR *folder = folder_fd < 0 ? NULL : fdopendir(folder_fd);
	for (struct dirent *entry; folder && fd < 0 && (entry = readdir(folder));) {
		AUTO_FREE char *name = must_format("fd/%s", entry->d_name);
		fd = open_regular(tid, name, inode);
	}
	if (folder)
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
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++)
		if ((*fd = open_regular(tid, ways[i].name, ways[i].inode)) >= 0)
			return NULL;
	*fd = open_among_descriptors(tid, mapping->inode);
	return *fd >= 0 ? NULL
			: error_create("cannot read %s: it was deleted or replaced, or is not readable", mapping->path);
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
