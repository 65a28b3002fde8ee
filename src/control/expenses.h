// Adds up what control has cost the program, and the CPU time that this is set against. Any thread may use it.
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "base/util.h"

struct expenses {
	_Atomic uint64_t held_ns;   // new processes and programs, before they could run
	_Atomic uint64_t paused_ns; // whole processes
	// Each misses some of the program's time: the first that of processes which weft did not read in time, and the
	// second that of those which nobody has waited for.
	_Atomic uint64_t own_cpu_ns, tree_cpu_ns;
};

// What has been counted of one process's CPU time.
struct cpu_meter {
	pid_t pid;
	bool is_root; // no other traced process will wait for it
	uint64_t own_ns, reaped_ns, read_ns;
};

void cpu_meter_init(struct cpu_meter *meter, pid_t pid, bool is_root);
// Unless it is the `last` time, does nothing soon after another.
void cpu_meter_read(struct cpu_meter *meter, struct expenses *expenses, bool is_last);

// `reaped_ns` is that of the processes which weft itself has waited for.
uint64_t expenses_cpu_ns(const struct expenses *expenses, uint64_t reaped_ns);
