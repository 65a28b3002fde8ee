// Every table that SQL sees: the core's and the features'.
#pragma once

#include "query/table.h"

// In the order of help. The last is NULL.
const struct sql_table *const *schema_tables(void);
