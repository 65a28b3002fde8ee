// Agent code: reads a goroutine's start function and labels, and decides by those whether it is recorded.
#pragma once

#include "features/go/agent_tasks.h"

// What a point hands to the recorder: a few numbers, then labels.
struct description {
	uint64_t words[3 + GO_MAX_LABELS_SIZE / 8];
	size_t count;
	const char *labels;
	size_t labels_size;
};

// `labels` is the runtime's pointer to them.
void add_labels(struct description *description, const struct go_tables *runtime, uint64_t labels);
// The function that a new goroutine will run, seen through any wrapper that calls a variable.
uint64_t start_of(struct go_task task);
bool is_wanted_start(uint64_t pc);
bool is_chosen(struct go_task task, uint64_t labels);
