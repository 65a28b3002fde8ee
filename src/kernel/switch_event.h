// One change in whether a thread runs. The eBPF program writes these as they are.
#pragma once

#include <linux/types.h>

enum switch_kind {
	SWITCH_SLEPT,
	SWITCH_PREEMPTED,
	SWITCH_WOKEN,
	SWITCH_RAN,
	SWITCH_FAULTED, // a page fault that had to wait is over
	// These two are weft's own.
	SWITCH_SEIZED,
	SWITCH_RELEASED,
};

// A waker that is outside weft's PID namespace.
#define UNNUMBERED_WAKER 0xffffffffU

struct switch_event {
	__u64 time_ns; // CLOCK_MONOTONIC, outside any time namespace
	__u32 kind, tid;
	__u32 waker_tid; // for SWITCH_WOKEN; 0 for an interrupt
	__u16 core;
	__u16 is_throttled;  // it is ready to run, but its cgroup has used up its CPU time
	char other_name[16]; // the waker's or, for SWITCH_RAN, that of the thread that has left the core; or empty
};
