// Finds the files in which a process names the code that it makes at run time.
#pragma once

#include <stdint.h>
#include <sys/types.h>
#include <time.h>

// What must be known of the process to do that once it has gone.
struct jit_finder {
	pid_t pid;
	uint32_t inner_pid;
	int folder_fd; // its own /tmp, or -1
	uid_t owner;
	time_t born_s; // since 1970
};

// `earliest_s` stands in for the birth of a process that has gone already.
void jit_finder_init(struct jit_finder *finder, pid_t pid, time_t earliest_s);
void jit_finder_deinit(struct jit_finder *finder);
// Each returns a descriptor, or -1. Anyone may write to /tmp, and files outlast their processes there, so a map counts
// only if this process could have written it.
int jit_finder_open_map(const struct jit_finder *finder);
int jit_finder_open_dump(const struct jit_finder *finder);
