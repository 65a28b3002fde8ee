// Calls and time for each stack and set of task labels, as a profile has them.
#pragma once

#include "analysis/tree.h"
#include "base/string_table.h"
#include "model/wait.h"

enum sample_value {
	SAMPLE_CALLS,
	SAMPLE_SELF_NS,
	// Within a call, but neither its own nor its callees'.
	SAMPLE_AWAY_NS,
	// Samples of the CPU, and the time that they stand for.
	SAMPLE_CPU_COUNT,
	SAMPLE_CPU_NS,
	// One for each enum wait_level. That of the runtime stays 0, since its waits are the time away.
	SAMPLE_WAIT_NS,
	SAMPLE_VALUE_COUNT = SAMPLE_WAIT_NS + WAIT_LEVEL_COUNT,
};

#define SAMPLED_WAIT_LEVELS (1U << WAIT_LEVEL_KERNEL | 1U << WAIT_LEVEL_PROGRAM)

struct sample {
	uint32_t node;   // NO_INDEX for no stack
	uint32_t labels; // as the task had them when the call or the wait began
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
