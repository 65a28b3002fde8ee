// The kernel's account of when threads ran. One thread at a time may use a source.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"
#include "kernel/switch_event.h"
#include "trace/format.h"

typedef VEC(struct switch_event) switch_event_vec;

struct kernel_source {
	enum kernel_kind kind;
	// From now on it reports this process's threads. `inherited` says that its parent is watched already.
	struct error *(*watch)(struct kernel_source *source, pid_t pid, bool inherited);
	void (*forget)(struct kernel_source *source, pid_t pid);
	// The eBPF program that makes a perf event on a whole core sample only the watched processes and their
	// descendants. It may be NULL.
	int (*sieve)(struct kernel_source *source);
	// Appends what has happened, in any order. Returns how many events were lost.
	uint64_t (*poll)(struct kernel_source *source, switch_event_vec *events);
	void (*destroy)(struct kernel_source *source);
	int64_t clock_offset_ns; // to add to its times, for weft's clock
};
