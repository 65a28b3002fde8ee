// The figures that are served to Prometheus. One thread at a time may change them while any other reads them, and none
// ever waits. Their number is bounded.
#pragma once

#include <stdatomic.h>
#include <stdio.h>

#include "base/map.h"
#include "features/watch/alerts.h"

#define MAX_SERIES 100
#define DURATION_BUCKETS 23

enum cost_part {
	COST_PROBES,
	COST_WAITING,
	COST_PAUSED,
	COST_SAMPLING,
	COST_RECORDER,
	COST_PART_COUNT,
};

struct series {
	char *labels; // as they are served
	_Atomic uint64_t ns, count;
	_Atomic uint64_t buckets[DURATION_BUCKETS]; // only of durations
};

struct series_table {
	struct series all[MAX_SERIES];
	_Atomic uint32_t count;
	struct map place_by_hash; // the writer's
};

// The clerk's part, in memory that it shares.
struct incident_counts {
	_Atomic uint64_t by_reason[REASON_COUNT], unwritten;
};

// It starts zeroed, but for the first.
struct metrics {
	const struct incident_counts *incidents;
	struct series_table durations, cpu, lock_waits;
	_Atomic uint64_t lost_events, skipped_snapshots, processes;
	_Atomic uint64_t program_cpu_ns, cost_ns[COST_PART_COUNT];
};

void metrics_deinit(struct metrics *metrics);
// Adds it if it is new. Once the table is nearly full, all further ones are "(other)". `kind` may be NULL.
struct series *series_obtain(struct series_table *table, const char *function, const char *kind);

static inline void counter_add(_Atomic uint64_t *counter, uint64_t amount)
{
	atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
			      memory_order_relaxed);
}

void series_add_duration(struct series *series, uint64_t ns);
// In Prometheus's text format.
void metrics_write(FILE *out, const struct metrics *metrics);
