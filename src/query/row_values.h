// Finds out from a query's text whether it may compare row values with IN.
#pragma once

#include <stdbool.h>

bool query_may_have_row_value_in(const char *query);
