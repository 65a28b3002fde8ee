// The table of waits, each with whoever ended it.
#pragma once

#include "query/hooks.h"

extern const struct query_hooks why_query_hooks;
