// The part of -fsplit-stack that changes stacks.
#pragma once

#include "instructions/decoder.h"

// If this load of the stack pointer is the one in __morestack, hooks both of that function's changes of stack.
bool split_stack_hook_switches(struct decoder *decoder, uint32_t index);
