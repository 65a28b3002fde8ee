// Finds the calls that stand for stalls.
#pragma once

#include "features/why/choice.h"
#include "features/why/question.h"

// One for each stall that lies within some call, the longest first.
found_call_vec stalls_find_calls(struct trace *trace, const struct question *question);
