// The rings that perf events write to. An event that threads inherit must be opened once for each core, so each core
// has a ring.
#pragma once

#include <linux/perf_event.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "arch/machine.h"
#include "base/error.h"
#include "base/vec.h"

// What an ordinary user may lock for each core, before RLIMIT_MEMLOCK is drawn on.
#define PERF_RING_ALLOWANCE (512 << 10)

struct perf_ring {
	int fd;
	struct perf_event_mmap_page *page; // NULL for a core that is off line
};

struct perf_rings {
	VEC(struct perf_ring) rings; // by core
	size_t size;                 // of each one's records
	VEC(int) events;
};

// Returns -1 and sets errno on failure. Times are on CLOCK_MONOTONIC.
int perf_open_event(struct perf_event_attr attributes, pid_t tid, int core);
// `size` is a power of two. The rings are smaller if so much memory cannot be locked.
struct error *perf_rings_init(struct perf_rings *rings, size_t size);
// Also after a failure.
void perf_rings_deinit(struct perf_rings *rings);
// Opens the event on every thread of the process, for its future threads and children too.
struct error *perf_rings_watch(struct perf_rings *rings, struct perf_event_attr attributes, pid_t pid);
// Opens it on every core, whatever runs there.
struct error *perf_rings_watch_cores(struct perf_rings *rings, struct perf_event_attr attributes);
void perf_rings_close_events(struct perf_rings *rings);

static inline const uint8_t *perf_ring_bytes(const struct perf_ring *ring)
{
	return (const uint8_t *)ring->page + MACHINE_PAGE_SIZE;
}

// Records are aligned to 8 bytes, so no word wraps around the ring's end.
static inline uint64_t perf_ring_word(const struct perf_ring *ring, size_t size, uint64_t position)
{
	return *(const uint64_t *)(perf_ring_bytes(ring) + (position & (size - 1)));
}

static inline uint64_t perf_ring_head(const struct perf_ring *ring)
{
	// Acquire: the kernel writes records before the head.
	return atomic_load_explicit((_Atomic uint64_t *)&ring->page->data_head, memory_order_acquire);
}

static inline void perf_ring_release(const struct perf_ring *ring, uint64_t tail)
{
	// Release: the kernel reuses what is behind the tail.
	atomic_store_explicit((_Atomic uint64_t *)&ring->page->data_tail, tail, memory_order_release);
}
