// The table of samples.
#pragma once

#include "query/table.h"

extern const struct sql_table samples_table;
