#include "analysis/rates.h"

#include "base/demangle.h"

void rates_deinit(rate_vec *rates)
{
	VEC_EACH(rate, rates) {
		free(rate->name);
		free(rate->module);
		histogram_deinit(&rate->lately.durations);
	}
	VEC_FREE(rates);
}

void rates_introduce(rate_vec *rates, const char *symbol, const char *module)
{
	AUTO_FREE char *name = demangle_name(symbol);
	VEC_PUSH(rates, (struct rate){
				.name = demangle_shorten(name),
				.module = must_strdup(module),
				.lately = TOTALS_OF_NOTHING(0, NO_INDEX),
			});
}

void rates_take(rate_vec *rates, rate_row_vec *rows)
{
	rows->count = 0;
	VEC_EACH(rate, rates) {
		struct function_totals *lately = &rate->lately;
		uint64_t timed = totals_calls(lately);
		uint64_t calls = timed + lately->counted;
		if (!calls)
			continue;
		struct rate_row row = {
			.name = rate->name,
			.module = rate->module,
			.demoted = rate->demoted,
			.all_calls = rate->calls += calls,
			.calls = calls,
			.total_ns = UINT64_MAX,
			.self_ns = UINT64_MAX,
			.p50_ns = UINT64_MAX,
			.p99_ns = UINT64_MAX,
			.max_ns = UINT64_MAX,
		};
		if (timed && !rate->demoted)
			row = (struct rate_row){
				.name = row.name,
				.module = row.module,
				.demoted = row.demoted,
				.all_calls = row.all_calls,
				.calls = calls,
				.total_ns = lately->total_ns,
				.self_ns = lately->self_ns,
				.p50_ns = totals_percentile_ns(lately, 50),
				.p99_ns = totals_percentile_ns(lately, 99),
				.max_ns = lately->max_ns,
			};
		VEC_PUSH(rows, row);
		histogram_deinit(&lately->durations);
		*lately = TOTALS_OF_NOTHING(0, NO_INDEX);
	}
}
