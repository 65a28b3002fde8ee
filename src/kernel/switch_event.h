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

struct switch_event {
	__u64 time_ns; // CLOCK_MONOTONIC, outside any time namespace
	__u32 kind, tid;
	// For SWITCH_WOKEN. The tid is 0 for an interrupt.
	__u32 waker_tid, unused;
	char waker_name[16];
};
