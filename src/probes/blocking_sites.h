// The instructions that may make a system call that can sleep.
#pragma once

#include "probes/plan.h"

struct blocking_site {
	uint32_t function, offset;
};

typedef VEC(struct blocking_site) blocking_site_vec;

// `found` starts empty.
void blocking_sites_find(struct plan *plan, blocking_site_vec *found);
// Puts a pair of points with this word around each. See point_is_guard() and point_is_barrier().
void blocking_sites_enclose(struct plan *plan, uint32_t word);
