#include "features/locks/unwinders.h"

#include "base/prefix.h"
#include "present/stacks.h"

// The program's own functions come first in a stack if the unwinder has called back.
static bool is_in_unwinder(struct trace *trace, uint32_t stack)
{
	for (; stack; stack = trace->frames.items[stack - 1].caller) {
		uint32_t function = trace->frames.items[stack - 1].function;
		if (function == NO_INDEX)
			return false;
		const char *module = trace_module_name_of(trace, function);
		if (starts_with(module, "libweft-unwind"))
			return false;
		if (starts_with(trace_function_name(trace, function), "_Unwind_"))
			return true;
		bool is_unwinders = starts_with(module, "libunwind") || starts_with(module, "libgcc_s");
		if (stack_function_is_own(trace, function) && !is_unwinders)
			return false;
	}
	return false;
}

uint64_t unwinders_wait_ns(const struct locks *locks, struct trace *trace)
{
	uint64_t ns = 0;
	VEC_EACH(tally, &locks->tallies)
		if (tally->role == ROLE_WAITER && is_in_unwinder(trace, tally->stack))
			ns += tally->ns;
	return ns;
}
