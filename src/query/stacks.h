// The table of stacks.
#pragma once

#include "query/table.h"

extern const struct sql_table stacks_table;
