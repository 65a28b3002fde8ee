// The points on the system calls that can sleep.
#pragma once

#include "probes/hooks.h"

extern const struct probe_hooks sched_probe_hooks;

struct plan;

// An instruction that may make a system call that can sleep.
struct blocking_site {
	uint32_t function, offset;
};

typedef VEC(struct blocking_site) blocking_site_vec;

void blocking_sites_find(struct plan *plan, blocking_site_vec *found);
