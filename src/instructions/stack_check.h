// A runtime whose stacks grow has each function begin with a check for room, and starts the function again once it
// has made some. So a call has begun for good only after the check.
#pragma once

#include "instructions/decoder.h"

// Sets the entry of a function that has a `language_record`, if it checks its stack.
void stack_check_set_entry(struct decoder *decoder);
