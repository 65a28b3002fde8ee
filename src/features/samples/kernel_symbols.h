// The kernel's functions, as a module that samples can name. It has neither a binary nor a plan.
#pragma once

#include "capture/module_table.h"

// Returns NULL if the kernel keeps its addresses to itself. This takes tens of milliseconds.
struct module_table *kernel_symbols_read(void);
void kernel_symbols_destroy(struct module_table *table);
