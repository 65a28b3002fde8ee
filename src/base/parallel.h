// weft's own threads: sharing a loop among the cores, starting a thread, waiting and locking.
#pragma once

#include <pthread.h>

#include "base/error.h"

#define MAX_WORKERS 64

size_t usable_cores(void);
// Within parallel_for(), a number below MAX_WORKERS that no other of its threads has. The calling thread's is 0.
size_t parallel_worker(void);
// Calls `work` on disjoint ranges of up to `batch` that cover [0, count), from as many threads as there are usable
// cores.
void parallel_for(size_t count, size_t batch, void (*work)(void *context, size_t begin, size_t end), void *context);

// Starts a thread with every signal blocked, so that signals reach the main thread alone.
struct error *thread_start(pthread_t *thread, void *(*run)(void *), void *argument);
// Since Linux 6.12, a thread that wakes takes the CPU from one that has longer slices of it. This changes the calling
// thread's, and not its share. The usual length is a few milliseconds.
void thread_set_slice(uint64_t slice_ns);

// A futex in memory that another process shares.
void futex_wake_all(_Atomic uint32_t *word);
void futex_wait(_Atomic uint32_t *word, uint32_t value, uint64_t limit_ns);

static inline void auto_unlock(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

// Holds a mutex until the end of the scope.
#define LOCK_SCOPE(mutex)                                                                                              \
	__attribute__((cleanup(auto_unlock), unused)) pthread_mutex_t *scope_lock = (pthread_mutex_lock(mutex), (mutex))
