// What Go adds to a trace. Every number here is permanent.
#pragma once

#include "features/table.h"

enum gc_step {
	GC_CYCLE_BEGIN = 0,
	GC_MARKED = 1,
	GC_SWEPT = 2,
	GC_STOP_WORLD = 3,
	GC_WORLD_STOPPED = 4,
	GC_WORLD_STARTED = 5,
	GC_ASSIST_BEGIN = 6,
	GC_ASSIST_END = 7,
	GC_SUSPEND_BEGIN = 8, // the value is the goroutine's id
	GC_SUSPEND_END = 9,
	GC_SIGNAL_SENT = 10,
	GC_SCAN_BEGIN = 11, // likewise
	GC_SCAN_FRAME = 12,
	GC_SCAN_END = 13,
	GC_PREEMPTED = 14, // by the last EVENT_GO_SIGNAL
};
