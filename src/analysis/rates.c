#include "analysis/rates.h"

#include "base/demangle.h"

void rates_deinit(struct rates *rates)
{
	VEC_EACH(rate, &rates->functions) {
		free(rate->name);
		free(rate->module);
		totals_deinit(&rate->lately);
	}
	VEC_FREE(&rates->functions);
}

void rates_introduce(struct rates *rates, const char *symbol, const char *module)
{
	AUTO_FREE char *name = demangle_name(symbol);
	VEC_PUSH(&rates->functions, (struct rate){
					    .name = demangle_shorten(name),
					    .module = must_strdup(module),
					    .lately = TOTALS_OF_NOTHING(0, NO_INDEX),
				    });
}

void rates_demote(struct rates *rates, uint32_t function, enum demotion to)
{
	struct rate *rate = &rates->functions.items[function];
	rate->demoted = (uint8_t)to;
	rate->lately_demoted = (uint8_t)MAX(rate->lately_demoted, to);
	rate->ever_demoted = (uint8_t)MAX(rate->ever_demoted, to);
}

void rates_add_sample(struct rates *rates, uint32_t function, uint64_t ns, unsigned flags)
{
	rates->period_ns = MAX(ns, 1);
	cpu_summary_add(&rates->cpu, &(struct cpu_sample){.ns = ns, .flags = flags});
	if (!(flags & SAMPLE_IN_WEFT))
		tally_add(function == NO_INDEX ? &rates->unknown : &rates->functions.items[function].lately_sampled,
			  ns);
}

static struct rate_row row_of_samples(const struct rates *rates, const char *name, const struct tally *samples)
{
	bool is_sampled = rates->period_ns;
	return (struct rate_row){
		.name = name,
		.all_calls = UINT64_MAX,
		.calls = UINT64_MAX,
		.total_ns = UINT64_MAX,
		.self_ns = UINT64_MAX,
		.p50_ns = UINT64_MAX,
		.p99_ns = UINT64_MAX,
		.max_ns = UINT64_MAX,
		.samples = is_sampled ? samples->count : UINT64_MAX,
		.cpu = is_sampled ? tally_time(samples, rates->period_ns) : (struct cpu_time){UINT64_MAX, UINT64_MAX},
	};
}

static struct rate_row row_of(const struct rates *rates, const struct rate *rate, uint64_t calls)
{
	const struct function_totals *lately = &rate->lately;
	struct rate_row row = row_of_samples(rates, rate->name, &rate->lately_sampled);
	row.module = rate->module;
	row.demoted = rate->lately_demoted;
	// Without a call so far, it may have no probes.
	if (rate->calls && rate->lately_demoted != DEMOTED_TO_UNPATCHED)
		row.calls = calls;
	if (rate->calls && rate->ever_demoted != DEMOTED_TO_UNPATCHED)
		row.all_calls = rate->calls;
	if (!totals_calls(lately) || rate->lately_demoted)
		return row;
	row.total_ns = lately->total_ns;
	row.self_ns = lately->self_ns;
	row.p50_ns = totals_percentile_ns(lately, 50);
	row.p99_ns = totals_percentile_ns(lately, 99);
	row.max_ns = lately->max_ns;
	return row;
}

struct cpu_summary rates_take(struct rates *rates, rate_row_vec *rows)
{
	rows->count = 0;
	VEC_EACH(rate, &rates->functions) {
		uint64_t calls = totals_calls(&rate->lately) + rate->lately.counted;
		rate->calls += calls;
		if (calls || rate->lately_sampled.count)
			VEC_PUSH(rows, row_of(rates, rate, calls));
		rate->lately_demoted = rate->demoted;
		rate->lately_sampled = (struct tally){0};
		if (!calls)
			continue;
		totals_deinit(&rate->lately);
		rate->lately = TOTALS_OF_NOTHING(0, NO_INDEX);
	}
	if (rates->unknown.count)
		VEC_PUSH(rows, row_of_samples(rates, "[unknown]", &rates->unknown));
	struct cpu_summary cpu = rates->cpu;
	rates->unknown = (struct tally){0};
	rates->cpu = (struct cpu_summary){0};
	return cpu;
}
