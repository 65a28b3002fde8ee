#pragma once

#include <stddef.h>

// This thread has read the memory, and another will write it next. It begins at a line of the cache.
void caches_hand_over(const void *memory, size_t size);
