// The kernel's functions, as a module that samples can name. It has neither a binary nor a plan.
#pragma once

#include "base/cache.h"
#include "capture/module_table.h"

// Returns NULL if the kernel keeps its addresses to itself. `cache` may be NULL. Asking the kernel takes tens of
// milliseconds, and `only_cached` gives up instead.
struct module_table *kernel_symbols_read(const struct cache *cache, bool only_cached);
void kernel_symbols_destroy(struct module_table *table);
