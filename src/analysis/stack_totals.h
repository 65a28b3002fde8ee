// Calls and time for each stack and set of goroutine labels, as a profile has them.
#pragma once

#include "analysis/tree.h"
#include "base/string_table.h"

enum sample_value {
	SAMPLE_CALLS,
	SAMPLE_SELF_NS,
	SAMPLE_OFF_CPU_NS,
	SAMPLE_LOCK_WAIT_NS,
	// Within a call, but neither its own nor its callees'.
	SAMPLE_AWAY_NS,
	SAMPLE_VALUE_COUNT,
};

struct sample {
	uint32_t node;   // NO_INDEX for no stack
	uint32_t labels; // as the goroutine had them when the call or the wait began
	uint64_t values[SAMPLE_VALUE_COUNT];
};

struct samples {
	struct call_visitor visitor;
	struct tree stacks; // only its shape. A function may be NO_INDEX
	struct string_table label_sets;
	VEC(struct sample) rows;
	struct map row_by_key;
	uint32_t *labels_by_thread;
	struct walk_summary summary;
};

void samples_init(struct samples *samples, struct trace *trace, struct filter *filter);
void samples_deinit(struct samples *samples);
