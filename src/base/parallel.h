#pragma once

#include <pthread.h>

#include "base/error.h"

// Calls `work` on disjoint ranges that cover [0, count), from as many threads as there are usable cores.
void parallel_for(size_t count, void (*work)(void *context, size_t begin, size_t end), void *context);

// Starts a thread with every signal blocked, so that signals reach the main thread alone.
struct error *thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

static inline void auto_unlock(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

// Holds a mutex until the end of the scope.
#define LOCK_SCOPE(mutex)                                                                                              \
	__attribute__((cleanup(auto_unlock), unused)) pthread_mutex_t *scope_lock = (pthread_mutex_lock(mutex), (mutex))
