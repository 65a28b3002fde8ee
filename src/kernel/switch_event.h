// Shared with the eBPF program.
#pragma once

#include <linux/types.h>

enum switch_kind {
	SWITCH_SLEPT,
	SWITCH_PREEMPTED,
	SWITCH_WOKEN,
	SWITCH_RAN,
};

struct switch_event {
	__u64 time_ns; // CLOCK_MONOTONIC
	__u32 kind, tid;
	// For SWITCH_WOKEN. The tid is 0 for an interrupt.
	__u32 waker_tid, unused;
	char waker_name[16];
};
