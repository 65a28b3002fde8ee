// Values in SQL: the columns of a call's arguments and result, and the table of static probes' hits.
#pragma once

#include "query/hooks.h"

extern const struct query_hooks values_query_hooks;
