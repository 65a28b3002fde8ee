#include "unwinder/backtrace.h"

#include "unwinder/walk.h"

enum reason backtrace_visit(trace_function *visit, void *argument, const uint64_t *registers)
{
	struct stack_walk walk;
	for (walk_begin(&walk, registers);; walk_step(&walk)) {
		enum reason reason = walk_look(&walk);
		if (reason == REASON_SEARCH_FAILED || visit(&walk.context, argument) != REASON_NONE)
			return REASON_SEARCH_FAILED;
		if (reason == REASON_END_OF_STACK)
			return reason;
	}
}

int backtrace_store(void **addresses, int capacity, const uint64_t *registers)
{
	struct stack_walk walk;
	int count = 0;
	for (walk_begin(&walk, registers); count < capacity && walk.context.pc; walk_step(&walk)) {
		addresses[count++] = (void *)walk.context.pc;
		if (count == capacity || walk_look(&walk) != REASON_NONE)
			break;
	}
	return count;
}
