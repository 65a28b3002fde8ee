#include "index/tallies.h"

void tallies_encode(const struct profile *profile, byte_vec *out)
{
	struct function_tally last = {0};
	VEC_EACH(row, &profile->rows) {
		uint64_t calls = totals_calls(row);
		uint64_t cpu_ns = row->cpu ? row->cpu->own.ns : 0;
		if (!calls && !row->inherited && !cpu_ns)
			continue;
		const uint64_t figures[] = {
			row->function - last.function, calls,       row->total_ns,       row->self_ns, cpu_ns,
			calls ? row->min_ns : 0,       row->max_ns, row->max_elapsed_ns,
		};
		for (size_t i = 0; i < ARRAY_SIZE(figures); i++)
			bytes_uleb(out, figures[i]);
		bytes_sleb(out, (int64_t)(row->slowest_end_ns - last.slowest_end_ns));
		bytes_sleb(out, row->slowest_id - last.slowest_id);
		last.function = row->function;
		last.slowest_end_ns = row->slowest_end_ns;
		last.slowest_id = row->slowest_id;
	}
}

bool tallies_next(struct cursor *in, struct function_tally *tally)
{
	if (!cursor_left(in))
		return false;
	tally->function += (uint32_t)cursor_uleb(in);
	tally->calls = cursor_uleb(in);
	tally->total_ns = cursor_uleb(in);
	tally->self_ns = cursor_uleb(in);
	tally->cpu_ns = cursor_uleb(in);
	tally->min_ns = cursor_uleb(in);
	tally->max_ns = cursor_uleb(in);
	tally->max_elapsed_ns = cursor_uleb(in);
	tally->slowest_end_ns += (uint64_t)cursor_sleb(in);
	tally->slowest_id += cursor_sleb(in);
	return true;
}

void profile_encode(const struct profile *profile, byte_vec *out)
{
	bytes_append(out, profile, sizeof(*profile));
	VEC_EACH(row, &profile->rows) {
		bytes_append(out, row, sizeof(*row));
		bytes_append(out, row->cpu, row->cpu ? sizeof(*row->cpu) : 0);
		for (uint32_t i = 0; i < row->durations.size; i++)
			bytes_uleb(out, row->durations.counts[i]);
	}
}

void profile_decode(struct profile *profile, const struct trace *trace, struct cursor in)
{
	struct profile saved;
	cursor_copy(&in, &saved, sizeof(saved));
	*profile = (struct profile){
		.trace = trace,
		.has_estimates = saved.has_estimates,
		.cpu = saved.cpu,
		.raw_cost_ps = saved.raw_cost_ps,
		.summary = saved.summary,
	};
	while (cursor_left(&in)) {
		struct function_totals row;
		cursor_copy(&in, &row, sizeof(row));
		if (row.cpu) {
			row.cpu = NEW(struct function_cpu);
			cursor_copy(&in, row.cpu, sizeof(*row.cpu));
		}
		row.durations.counts = NEW_ARRAY(uint64_t, row.durations.size);
		for (uint32_t i = 0; i < row.durations.size; i++)
			row.durations.counts[i] = cursor_uleb(&in);
		VEC_PUSH(&profile->rows, row);
	}
}
