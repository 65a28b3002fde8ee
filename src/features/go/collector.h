// Go's collections, and what each goroutine did to hold them up.
#pragma once

#include "analysis/lives.h"

#define NOT_SEEN UINT64_MAX

struct pause {
	uint64_t start_ns, duration_ns;
	uint64_t stopping_ns; // until every goroutine had stopped
	uint64_t task_id;     // that asked for it
	uint32_t process;
};

static inline uint64_t pause_end_ns(const struct pause *pause)
{
	return pause->start_ns == NOT_SEEN ? NOT_SEEN : pause->start_ns + pause->duration_ns;
}

// Its phases follow one another: the first pause, marking, the second pause, and sweeping.
struct cycle {
	uint32_t process, runtime;
	uint64_t start_ns, swept_ns;
	struct pause pauses[2]; // one that was not seen has NOT_SEEN for its start
	uint64_t assists, assist_ns, suspend_ns, scan_ns;
	uint64_t number; // from 1, in the whole trace
	bool in_window;
};

struct suspension {
	uint64_t start_ns, ns, signals;
};

struct stack_scan {
	uint64_t start_ns, ns, frames;
};

// A function in which signals found the goroutine, and could not preempt it.
struct obstacle {
	uint32_t function;    // NO_INDEX outside any
	uint32_t caller;      // the nearest that is not the runtime's, or NO_INDEX
	uint64_t ns, self_ns; // with and without what it called
};

// A goroutine that the collector has suspended or scanned, or that has assisted it.
struct suspect {
	struct identity who;
	uint64_t suspend_ns, longest_ns, signals, scan_ns, frames, assists, assist_ns;
	VEC(struct suspension) suspensions;
	VEC(struct stack_scan) scans;
	VEC(struct obstacle) obstacles; // the longest first
	// While the walk lasts:
	uint64_t assist_start_ns;
	uint64_t sampled_ns, last_share_ns; // the first is NOT_SEEN unless it is being asked to stop
	index_vec last_stack;               // obstacles, innermost first
};

struct collector {
	struct call_visitor visitor;
	VEC(struct cycle) cycles;
	VEC(struct pause) other_pauses;
	VEC(struct suspect) suspects; // the slowest to suspend first
	struct map suspect_by_key;
	const struct trace *trace;
	struct world *worlds;   // one for each runtime that each process may have
	struct worker *workers; // one for each thread
	bool has_other_cycles;  // outside the window
	struct walk_summary summary;
};

// Returns the visitor that fills it in.
struct call_visitor *collector_init(struct collector *collector, const struct trace *trace);
void collector_deinit(struct collector *collector);
