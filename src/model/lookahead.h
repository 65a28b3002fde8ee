// Whether a call that left by a tail call has returned shows only in its thread's next event of a call. That may come
// long after a window opens, or after it closes.
#pragma once

#include "trace/decoder.h"

struct next_event {
	uint64_t time_ns;
	uint32_t sp;
	bool is_known;
	bool is_of_call; // and not a change of stacks, a loss or an end
};

// It starts zeroed, and reads no chunk twice.
struct lookahead {
	struct next_event *by_thread;
	size_t next_chunk;
};

// The thread's first event from that time on, of those that can open or close calls. `from_ns` must not change.
struct next_event lookahead_find(struct lookahead *lookahead, const struct trace *trace, uint32_t thread,
				 uint64_t from_ns);
void lookahead_deinit(struct lookahead *lookahead);
