// Ties the probes' ticks to the kernel's clock. Between two samples, time is interpolated.
#pragma once

#include "base/util.h"

struct clock_sample {
	uint64_t ticks, ns;
};

struct clock {
	bool kernel; // ticks are the kernel's nanoseconds already
	struct clock_sample origin, previous, latest;
	// Nanoseconds for 2^32 ticks: between the last two samples, and since the first.
	int64_t rate, average_rate;
};

void clock_init(struct clock *clock, bool kernel);
void clock_advance(struct clock *clock);

static inline uint64_t clock_latest_ns(const struct clock *clock)
{
	return clock->latest.ns - clock->origin.ns;
}

static inline uint64_t clock_duration_ns(const struct clock *clock, uint64_t ticks)
{
	return (uint64_t)((unsigned __int128)ticks * (uint64_t)clock->average_rate >> 32);
}

// Since the origin, and never after the latest sample.
static inline uint64_t clock_time_ns(const struct clock *clock, uint64_t ticks)
{
	uint64_t base_ns = clock->previous.ns - clock->origin.ns, since = ticks - clock->previous.ticks;
	if (LIKELY(since <= clock->latest.ticks - clock->previous.ticks))
		return base_ns + (uint64_t)((unsigned __int128)since * (uint64_t)clock->rate >> 32);
	return (int64_t)since < 0 ? base_ns - MIN(base_ns, clock_duration_ns(clock, -since)) : clock_latest_ns(clock);
}

// For a hot loop: the stretch between the last two samples, as far as a 64-bit product reaches.
struct clock_stretch {
	uint64_t ticks, length, ns, rate;
};

static inline struct clock_stretch clock_stretch(const struct clock *clock)
{
	uint64_t rate = (uint64_t)clock->rate;
	return (struct clock_stretch){
		.ticks = clock->previous.ticks,
		.length = MIN(clock->latest.ticks - clock->previous.ticks, UINT64_MAX / MAX(rate, 1)),
		.ns = clock->previous.ns - clock->origin.ns,
		.rate = rate,
	};
}

// The same or, for ticks that are older than that, a stretch from them up to it.
static inline struct clock_stretch clock_stretch_around(const struct clock *clock, uint64_t ticks)
{
	uint64_t early = clock->previous.ticks - ticks, rate = (uint64_t)clock->average_rate;
	if (LIKELY(early - 1 >= clock->previous.ticks - clock->origin.ticks))
		return clock_stretch(clock);
	return (struct clock_stretch){
		.ticks = ticks,
		.length = MIN(early, UINT64_MAX / MAX(rate, 1)),
		.ns = clock_time_ns(clock, ticks),
		.rate = rate,
	};
}

// The same as clock_time_ns().
ALWAYS_INLINE uint64_t clock_stretch_time_ns(struct clock_stretch stretch, const struct clock *clock, uint64_t ticks)
{
	uint64_t since = ticks - stretch.ticks;
	return LIKELY(since <= stretch.length) ? stretch.ns + (since * stretch.rate >> 32)
					       : clock_time_ns(clock, ticks);
}
