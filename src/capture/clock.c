#include "capture/clock.h"

#include "arch/machine.h"
#include "base/units.h"

static struct clock_sample take_sample(bool kernel)
{
	struct clock_sample best = {0};
	uint64_t best_spread = UINT64_MAX;
	// An interrupt between the reads spoils a sample, and the spread shows it.
	for (int tries = 0; tries < 3; tries++) {
		uint64_t before = machine_ticks(), ns = monotonic_ns(), spread = machine_ticks() - before;
		if (spread < best_spread) {
			best = (struct clock_sample){kernel ? ns : before + spread / 2, ns};
			best_spread = spread;
		}
	}
	return best;
}

static int64_t rate_between(struct clock_sample from, struct clock_sample to)
{
	int64_t ticks = (int64_t)(to.ticks - from.ticks);
	return ticks > 0 ? (int64_t)(((__int128)(to.ns - from.ns) << 32) / ticks) : 0;
}

void clock_init(struct clock *clock, bool kernel)
{
	struct clock_sample now = take_sample(kernel);
	*clock = (struct clock){kernel, now, now, now};
}

void clock_advance(struct clock *clock)
{
	clock->previous = clock->latest;
	clock->latest = take_sample(clock->kernel);
	clock->rate = rate_between(clock->previous, clock->latest);
	clock->average_rate = rate_between(clock->origin, clock->latest);
}
