// What --args and --when must know of Go: its types, its hidden parameters, and its stacks that move.
#pragma once

#include "features/values/language.h"

extern const struct value_language go_value_language;
