// Answers the drain's questions about a module, from the parts of its binary and its plan that never change.
#pragma once

#include "capture/module_table.h"
#include "probes/plan.h"

// Both must outlive the table.
struct module_table module_table_of(struct binary *binary, const struct plan *plan, uint32_t first_id);
