#include "capture/cost_meter.h"

// The error is a fixed part of the cost.
static struct probe_cost rescale(struct probe_cost cost, uint64_t typical_ps)
{
	return (struct probe_cost){.typical_ps = typical_ps,
				   .error_ps = cost.error_ps * typical_ps / MAX(cost.typical_ps, 1)};
}

void cost_meter_init(struct cost_meter *meter, struct probe_cost calibrated)
{
	*meter = (struct cost_meter){.calibrated = calibrated, .calibration_count = 1};
	histogram_add(&meter->calibrations, calibrated.typical_ps, 1);
}

void cost_meter_deinit(struct cost_meter *meter)
{
	histogram_deinit(&meter->calibrations);
}

void cost_meter_recalibrate(struct cost_meter *meter, struct probe_cost cost)
{
	histogram_add(&meter->calibrations, cost.typical_ps, 1);
	meter->calibration_count++;
	uint64_t median_ps = histogram_value_at(&meter->calibrations, (meter->calibration_count + 1) / 2);
	meter->calibrated = rescale(meter->calibrated, median_ps);
}

void cost_meter_add_timing(struct cost_meter *meter, const struct clock *clock, uint32_t shifted_ticks)
{
	uint64_t ps = clock_duration_ns(clock, (uint64_t)shifted_ticks * 1000) >> TIMING_SHIFT;
	// Anything further off met an interrupt, or is nonsense.
	if (ps <= meter->calibrated.typical_ps / 2 || ps > 2 * meter->calibrated.typical_ps)
		return;
	meter->timed_ps += ps;
	meter->timings++;
}

struct probe_cost cost_meter_read(const struct cost_meter *meter)
{
	return rescale(meter->calibrated, (meter->calibrated.typical_ps + meter->timed_ps) / (1 + meter->timings));
}
