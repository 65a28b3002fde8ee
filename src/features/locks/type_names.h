// Tells the types of locks by their names.
#pragma once

#include <stdbool.h>

// True for pthread_mutex_t, __rtld_lock_recursive_t, std::mutex, sync.RWMutex, sem_t and the like.
bool is_lock_type(const char *name);
