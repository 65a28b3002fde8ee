// Another process's memory, and system calls made on its behalf.
#pragma once

#include "target/procfs.h"

// The descriptors stay usable after the process drops its privileges, when they could not be opened again.
struct remote {
	pid_t pid;
	int memory_fd, maps_fd, pagemap_fd;
};

// `tid` is any live thread of the process.
struct error *remote_init(struct remote *remote, pid_t pid, pid_t tid);
void remote_deinit(struct remote *remote);
struct error *remote_read(const struct remote *remote, uint64_t address, void *bytes, size_t size);
// Writes even to read-only pages.
struct error *remote_write(const struct remote *remote, uint64_t address, const void *bytes, size_t size);

#define PAGEMAP_USED (UINT64_C(3) << 62) // in memory, or swapped out
#define PAGEMAP_FILE (UINT64_C(1) << 61)

// One entry for each page from `address` on. Returns false if they cannot all be read.
bool remote_read_pagemap(const struct remote *remote, uint64_t address, uint64_t *entries, size_t count);
// The caller frees it. NULL if it cannot be read.
char *remote_read_string(const struct remote *remote, uint64_t address);

// Something that can make a system call inside the process: a stopped thread, or the agent.
struct caller {
	// Fails only if the call could not be made. `*result` is the kernel's.
	struct error *(*call)(struct caller *caller, long number, const uint64_t arguments[6], long *result);
};

// Also fails if the kernel refuses. `result` may be NULL.
struct error *caller_run(struct caller *caller, const char *name, long number, const uint64_t arguments[6],
			 uint64_t *result);

#define REMOTE_CALL(caller, result, name, ...)                                                                         \
	caller_run(caller, #name, SYS_##name, (const uint64_t[6]){__VA_ARGS__}, result)
// A count that the program keeps of its tracers. It never wraps.
struct error *remote_adjust_semaphore(const struct remote *remote, uint64_t address, int change);
