// The tables of functions and of threads.
#pragma once

#include "query/table.h"

extern const struct sql_table functions_table, threads_table;
