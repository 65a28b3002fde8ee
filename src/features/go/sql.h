// The table of goroutines.
#pragma once

#include "query/hooks.h"

extern const struct query_hooks go_query_hooks;
