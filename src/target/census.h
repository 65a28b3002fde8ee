// The processes of the machine as /proc lists them, for those who must look often.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"

struct census_entry {
	pid_t pid;
	uint64_t inode; // it differs if the number has gone to another process, and may differ anyway
};

typedef VEC(struct census_entry) census_vec;

// In the order of their numbers.
struct error *census_take(census_vec *entries);

struct vital_signs {
	pid_t parent;
	bool has_ended;                 // all of its threads have
	uint64_t birth;                 // with its number, this tells it from any other
	uint64_t stack_start;           // a fork keeps it, and an exec nearly always changes it; 0 if weft may not know
	uint64_t cpu_ns, reaped_cpu_ns; // the second is that of the children which it has waited for
};

// The birth of a process that starts now.
uint64_t census_now(void);
// Returns false if there is no such process.
bool census_examine(pid_t pid, struct vital_signs *signs);
