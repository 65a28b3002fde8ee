// The calls that were open when a snapshot's window began. Their times cover only the part within it.
#pragma once

#include "model/call.h"
#include "trace/trace.h"

// A walk over a snapshot starts at its first checkpoint, and gives the calls there the ids -1, -2 and so on.
static inline bool cut_has_id(const struct trace *trace, int64_t id)
{
	return id < 0 && trace->snapshot_cause;
}

static inline bool cut_has_call(const struct trace *trace, const struct call *call)
{
	return cut_has_id(trace, call->id) && !call->inherited;
}

// When such a call really began. UINT64_MAX for any other, or if the trace does not say.
static inline uint64_t cut_start_ns(const struct trace *trace, int64_t id)
{
	uint64_t index = (uint64_t)(-1 - id);
	bool is_known = cut_has_id(trace, id) && index < trace->cut_starts_ns.count;
	return is_known ? trace->cut_starts_ns.items[index] : UINT64_MAX;
}

// From then until `end_ns`, with the probes' cost in it; or likewise UINT64_MAX.
static inline uint64_t cut_whole_ns(const struct trace *trace, int64_t id, uint64_t end_ns)
{
	uint64_t start_ns = cut_start_ns(trace, id);
	return start_ns == UINT64_MAX ? UINT64_MAX : end_ns - MIN(start_ns, end_ns);
}

// For a call that has ended.
static inline uint64_t cut_call_whole_ns(const struct trace *trace, const struct call *call)
{
	return call->inherited ? UINT64_MAX : cut_whole_ns(trace, call->id, call->time_ns);
}
