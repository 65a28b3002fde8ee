// Keeps the best figure for what one event costs the program.
#pragma once

#include "base/histogram.h"
#include "capture/arch.h"
#include "capture/clock.h"

struct cost_meter {
	struct probe_cost calibrated;
	struct histogram calibrations; // of which that is the median
	uint64_t calibration_count;
	uint64_t timed_ps, timings; // of the same cost, by the program's own threads
};

void cost_meter_init(struct cost_meter *meter, struct probe_cost calibrated);
void cost_meter_deinit(struct cost_meter *meter);
// A shared core can be several times slower for some milliseconds, so one calibration is not enough.
void cost_meter_recalibrate(struct cost_meter *meter, struct probe_cost cost);
// Takes a figure from a block's header.
void cost_meter_add_timing(struct cost_meter *meter, const struct clock *clock, uint32_t shifted_ticks);
struct probe_cost cost_meter_read(const struct cost_meter *meter);
