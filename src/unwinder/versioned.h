// A record that readers copy with no lock and no write. Its first word is a version, which is odd during a change.
// Nobody waits for a writer, so it does no harm if a signal interrupts one, or a fork leaves one behind.
#pragma once

#include <stdatomic.h>

#include "base/util.h"

typedef _Atomic uint64_t versioned_word;

// Copies the whole record. Returns false if it was changing.
ALWAYS_INLINE bool versioned_read(const versioned_word *record, uint64_t *copy, size_t count)
{
	copy[0] = atomic_load_explicit(&record[0], memory_order_acquire);
#pragma GCC unroll 8
	for (size_t i = 1; i < count; i++)
		copy[i] = atomic_load_explicit(&record[i], memory_order_relaxed);
	atomic_thread_fence(memory_order_acquire);
	return !(copy[0] & 1) && atomic_load_explicit(&record[0], memory_order_relaxed) == copy[0];
}

// Replaces all but the first word, if the record is still at that version.
static inline bool versioned_write(versioned_word *record, uint64_t version, const uint64_t *words, size_t count)
{
	if ((version & 1) || !atomic_compare_exchange_strong(&record[0], &version, version + 1))
		return false;
	atomic_thread_fence(memory_order_release);
	for (size_t i = 1; i < count; i++)
		atomic_store_explicit(&record[i], words[i], memory_order_relaxed);
	atomic_store_explicit(&record[0], version + 2, memory_order_release);
	return true;
}
