#include "target/remote.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include "arch/machine.h"

struct error *remote_init(struct remote *remote, pid_t pid, pid_t tid)
{
	*remote = (struct remote){.pid = pid, .maps_fd = -1, .pagemap_fd = -1};
	remote->memory_fd = procfs_open(tid, "mem", O_RDWR);
	if (remote->memory_fd >= 0)
		remote->maps_fd = procfs_open(tid, "maps", O_RDONLY);
	if (remote->maps_fd < 0)
		return error_from_errno("cannot open the memory of process %d", pid);
	remote->pagemap_fd = procfs_open(tid, "pagemap", O_RDONLY);
	return NULL;
}

void remote_deinit(struct remote *remote)
{
	auto_close(&remote->memory_fd);
	auto_close(&remote->maps_fd);
	auto_close(&remote->pagemap_fd);
	remote->memory_fd = remote->maps_fd = remote->pagemap_fd = -1;
}

static struct error *transfer(const struct remote *remote, uint64_t address, uint8_t *bytes, size_t size, bool writing)
{
	for (size_t done = 0; done < size;) {
		off_t offset = (off_t)(address + done);
		ssize_t step = writing ? pwrite(remote->memory_fd, bytes + done, size - done, offset)
				       : pread(remote->memory_fd, bytes + done, size - done, offset);
		if (step == 0)
			errno = ESRCH;
		if (step <= 0)
			return error_from_errno("cannot %s the memory of process %d at 0x%" PRIx64,
						writing ? "write" : "read", remote->pid, address + done);
		done += (size_t)step;
	}
	return NULL;
}

struct error *remote_read(const struct remote *remote, uint64_t address, void *bytes, size_t size)
{
	return transfer(remote, address, bytes, size, false);
}

struct error *remote_write(const struct remote *remote, uint64_t address, const void *bytes, size_t size)
{
	return transfer(remote, address, (uint8_t *)bytes, size, true);
}

bool remote_read_pagemap(const struct remote *remote, uint64_t address, uint64_t *entries, size_t count)
{
	size_t size = count * sizeof(*entries);
	off_t offset = (off_t)(address / MACHINE_PAGE_SIZE * sizeof(*entries));
	return pread(remote->pagemap_fd, entries, size, offset) == (ssize_t)size;
}

char *remote_read_string(const struct remote *remote, uint64_t address)
{
	char text[PATH_MAX];
	ssize_t size = pread(remote->memory_fd, text, sizeof(text), (off_t)address);
	return size > 0 ? must_strndup(text, (size_t)size) : NULL;
}

struct error *caller_run(struct caller *caller, const char *name, long number, const uint64_t arguments[6],
			 uint64_t *result)
{
	enum {
		MAX_ERRNO = 4095
	};
	long value;
	TRY(caller->call(caller, number, arguments, &value));
	if (value < 0 && value >= -MAX_ERRNO) {
		errno = (int)-value;
		return error_from_errno("%s failed in the traced process", name);
	}
	if (result)
		*result = (uint64_t)value;
	return NULL;
}

struct error *remote_adjust_semaphore(const struct remote *remote, uint64_t address, int change)
{
	uint16_t count;
	TRY(remote_read(remote, address, &count, sizeof(count)));
	count = (uint16_t)MIN(MAX(count + change, 0), UINT16_MAX);
	return remote_write(remote, address, &count, sizeof(count));
}
