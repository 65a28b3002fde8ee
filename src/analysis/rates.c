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
	VEC_PUSH(rates,
		 (struct rate){demangle_shorten(name), must_strdup(module), .lately = TOTALS_OF_NOTHING(0, NO_INDEX)});
}

void rates_take(rate_vec *rates, rate_row_vec *rows)
{
	rows->count = 0;
	VEC_EACH(rate, rates) {
		struct function_totals *lately = &rate->lately;
		uint64_t timed = totals_calls(lately), calls = timed + lately->counted;
		if (!calls)
			continue;
		struct rate_row row = {rate->name, rate->module, rate->demoted, rate->calls += calls, calls,
				       UINT64_MAX, UINT64_MAX,   UINT64_MAX,    UINT64_MAX,           UINT64_MAX};
		if (timed && !rate->demoted)
			row = (struct rate_row){row.name,
						row.module,
						row.demoted,
						row.all_calls,
						calls,
						lately->total_ns,
						lately->self_ns,
						totals_percentile_ns(lately, 50),
						totals_percentile_ns(lately, 99),
						lately->max_ns};
		VEC_PUSH(rows, row);
		histogram_deinit(&lately->durations);
		*lately = TOTALS_OF_NOTHING(0, NO_INDEX);
	}
}
