// Numbers stacks so that those with the same functions are the same, whether they were unwound or traced. A stack is
// one of the frames, plus one; or 0.
#pragma once

#include "model/wait.h"

// A zeroed one is empty.
struct stack_table {
	trace_frame_vec frames;
	struct map frame_by_key;
	index_vec by_source; // what each frame of a wait's source has become
};

// The stack of a call of the function from that one.
uint32_t stack_table_push(struct stack_table *table, uint32_t stack, uint32_t function);
// Every source must number its frames alike.
uint32_t stack_table_adopt(struct stack_table *table, struct wait_stack stack);
void stack_table_deinit(struct stack_table *table);

static inline const struct trace_frame *stack_table_top(const struct stack_table *table, uint32_t stack)
{
	return &table->frames.items[stack - 1];
}
