#include "viewer/functions.h"

#include "index/range.h"
#include "index/search.h"
#include "index/slowest.h"
#include "viewer/calls.h"

enum {
	MAX_FUNCTIONS = 20000,
	MAX_FEATURED = 300,
	MAX_CALLERS = 200,
	MAX_NODES = 60000,
	// Four bars for each doubling.
	BUCKETS_PER_BAR = HISTOGRAM_STEPS / 4,
};

struct table_sources {
	struct profile profile;
	VEC(struct edge) edges;   // by callee, and then the heaviest first
	struct call_list slowest; // by function
};

static uint64_t weight_of(const struct function_totals *totals)
{
	return MAX(totals->total_ns, totals->cpu ? totals->cpu->best_total.ns : 0);
}

static int compare_totals(const void *left, const void *right)
{
	const struct function_totals *a = left;
	const struct function_totals *b = right;
	return weight_of(a) != weight_of(b) ? COMPARE(weight_of(b), weight_of(a)) : COMPARE(a->function, b->function);
}

// Pairs of a bar's number and its calls.
static void add_histogram(struct json *json, const struct histogram *durations)
{
	json_open(json, "histogram", '[');
	for (uint32_t at = 0; at < durations->size;) {
		uint32_t bar = (durations->first + at) / BUCKETS_PER_BAR;
		uint64_t calls = 0;
		for (; at < durations->size && (durations->first + at) / BUCKETS_PER_BAR == bar; at++)
			calls += durations->counts[at];
		if (!calls)
			continue;
		json_number(json, NULL, bar);
		json_number(json, NULL, calls);
	}
	json_close(json, ']');
}

static void add_estimates(struct json *json, const struct profile *profile, const struct function_totals *totals)
{
	struct trace_estimate estimate;
	bool has_estimate = profile_estimate_calls(profile, totals, &estimate);
	json_bool(json, "count_is_whole", profile_count_is_whole(profile, totals));
	if (has_estimate) {
		json_number(json, "estimated_calls", estimate.calls);
		json_optional(json, "estimated_calls_error", estimate.error);
	}
	if (!totals->cpu)
		return;
	json_number(json, "cpu_self_ns", totals->cpu->best_self.ns);
	json_number(json, "cpu_error_ns", totals->cpu->best_self.error_ns);
	json_number(json, "cpu_total_ns", totals->cpu->best_total.ns);
}

static int compare_edges(const void *left, const void *right)
{
	const struct edge *a = left;
	const struct edge *b = right;
	if (a->callee != b->callee)
		return COMPARE(a->callee, b->callee);
	uint64_t weights[] = {MAX(MAX(a->total_ns, a->self_ns), a->cpu_ns),
			      MAX(MAX(b->total_ns, b->self_ns), b->cpu_ns)};
	return weights[0] != weights[1] ? COMPARE(weights[1], weights[0]) : COMPARE(a->caller, b->caller);
}

// Fives of a caller, or -1 for none, and the calls, total, self and CPU time that came from there.
static void add_callers(struct reply *reply, const struct table_sources *sources, uint32_t function)
{
	const struct edge *edges = sources->edges.items;
	size_t first = function ? COUNT_UP_TO(edges, sources->edges.count, callee, function - 1) : 0;
	size_t end = COUNT_UP_TO(edges, sources->edges.count, callee, function);
	json_number(&reply->json, "caller_count", end - first);
	json_open(&reply->json, "callers", '[');
	for (size_t i = first; i < MIN(end, first + MAX_CALLERS); i++) {
		if (edges[i].caller == NO_INDEX)
			json_signed(&reply->json, NULL, -1);
		else
			reply_name(reply, NULL, edges[i].caller);
		REPLY_NUMBERS(reply, (int64_t)edges[i].calls, (int64_t)edges[i].total_ns, (int64_t)edges[i].self_ns,
			      (int64_t)edges[i].cpu_ns);
	}
	json_close(&reply->json, ']');
}

static void add_slowest(struct reply *reply, const struct call_list *slowest, uint32_t number, size_t most)
{
	const struct kept_call *calls = slowest->calls.items;
	size_t first = number ? COUNT_UP_TO(calls, slowest->calls.count, function, number - 1) : 0;
	size_t end = COUNT_UP_TO(calls, slowest->calls.count, function, number);
	json_open(&reply->json, "slowest", '[');
	for (size_t i = first; i < MIN(end, first + most); i++)
		call_write(reply, NULL, slowest, &calls[i]);
	json_close(&reply->json, ']');
}

static void add_times(struct reply *reply, const struct function_totals *totals)
{
	static const struct {
		const char *key;
		unsigned percent;
	} percentiles[] = {{"p50_ns", 50}, {"p99_ns", 99}, {"max_ns", 100}};
	struct json *json = &reply->json;
	const struct trace_index *index = &reply->viewer->index;
	bool is_timed = totals_calls(totals) || totals->inherited;
	bool has_sleeps = index->trace->start.features & RECORDED_SCHED;
	json_optional(json, "total_ns", is_timed ? totals->total_ns : JSON_NULL);
	json_number(json, "elapsed_ns", totals->elapsed_ns);
	json_number(json, "max_elapsed_ns", totals->max_elapsed_ns);
	json_number(json, "error_ns", calls_error_ns(index->trace, index->filter, totals->events));
	json_optional(json, "self_ns", is_timed ? totals->self_ns : JSON_NULL);
	json_optional(json, "off_cpu_ns", has_sleeps ? totals->off_cpu_ns : JSON_NULL);
	json_number(json, "parked_ns", totals->parked_ns);
	for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++)
		json_optional(json, percentiles[i].key,
			      totals_calls(totals) ? totals_percentile_ns(totals, percentiles[i].percent) : JSON_NULL);
}

static void add_function(struct reply *reply, const struct table_sources *sources, const struct function_totals *totals,
			 bool is_featured)
{
	struct json *json = &reply->json;
	const struct trace *trace = reply->viewer->index.trace;
	const struct trace_function *function = &trace->functions.items[totals->function];
	AUTO_FREE char *source = trace_function_source(trace, totals->function);
	json_open(json, NULL, '{');
	reply_name(reply, "name", totals->function);
	reply_text(reply, "where", source ? basename(source) : trace->modules.items[function->module].name);
	if (source)
		reply_text(reply, "source", source);
	json_number(json, "calls", totals_calls(totals) + totals->counted);
	json_number(json, "timed_calls", totals_calls(totals));
	json_string(json, "demoted", demotion_name(function->demoted));
	add_times(reply, totals);
	add_estimates(json, &sources->profile, totals);
	add_histogram(json, &totals->durations);
	add_callers(reply, sources, totals->function);
	add_slowest(reply, &sources->slowest, totals->function, is_featured ? SLOWEST_KEPT : 1);
	json_close(json, '}');
}

static index_vec add_table(struct reply *reply, const struct table_sources *sources)
{
	const struct profile *profile = &sources->profile;
	struct json *json = &reply->json;
	index_vec featured = {0};
	uint64_t calls = 0;
	uint64_t self_ns = 0;
	json_open(json, "functions", '[');
	VEC_EACH(totals, &profile->rows) {
		calls += totals_calls(totals) + totals->counted;
		self_ns += totals->self_ns;
		if (totals - profile->rows.items >= MAX_FUNCTIONS)
			continue;
		bool is_featured = featured.count < MAX_FEATURED && totals_calls(totals) > 1;
		if (is_featured)
			VEC_PUSH(&featured, totals->function);
		add_function(reply, sources, totals, is_featured);
	}
	json_close(json, ']');
	json_number(json, "functions_called", profile->rows.count);
	json_number(json, "calls", calls);
	json_number(json, "self_ns", self_ns);
	json_number(json, "cpu_ns", profile_cpu_ns(profile));
	json_number(json, "samples", profile->cpu.program.count);
	json_number(json, "sampled_ns", profile->cpu.program.ns);
	json_number(json, "weft_cpu_ns", profile->cpu.weft.ns);
	return featured;
}

// Sixes of a node's name, its parent, its calls, the self and the CPU time at and below it, and whether those are too
// low. One that no call stands for has -1 calls.
static void add_flame(struct reply *reply, struct sums *sums)
{
	struct json *json = &reply->json;
	sums_prune(sums, MAX_NODES);
	AUTO_FREE struct sum_weight *weights = sums_weigh(sums);
	bool is_cut = false;
	VEC_EACH(detail, &sums->details)
		is_cut |= detail->cuts != 0;
	json_open(json, "flame", '{');
	json_bool(json, "is_cut", is_cut);
	json_number(json, "ns", weights[0].ns);
	json_number(json, "cpu_ns", weights[0].cpu_ns);
	json_open(json, "nodes", '[');
	for (size_t i = 1; i < sums->nodes.count; i++) {
		const struct sum *node = &sums->nodes.items[i];
		bool is_inlined = trace_is_inlined(reply->viewer->index.trace, node->function);
		bool is_untimed =
			(weights[i].cpu_ns || is_inlined) && !node->calls && !node->total_ns && !node->self_ns;
		reply_name(reply, NULL, node->function);
		REPLY_NUMBERS(reply, node->parent, is_untimed ? -1 : (int64_t)node->calls, (int64_t)weights[i].ns,
			      (int64_t)weights[i].cpu_ns, weights[i].is_partial);
	}
	json_close(json, ']');
	json_close(json, '}');
}

index_vec functions_write_all(struct reply *reply)
{
	const struct trace_index *index = &reply->viewer->index;
	struct table_sources sources = {0};
	index_read_profile(index, &sources.profile);
	VEC_SORT(&sources.profile.rows, compare_totals);
	STORE_GET_VEC(index->store, index->facts.edges, &sources.edges);
	VEC_SORT(&sources.edges, compare_edges);
	AUTO_FREE bool *is_listed = NEW_ARRAY(bool, index->trace->functions.count);
	for (size_t i = 0; i < MIN(sources.profile.rows.count, MAX_FUNCTIONS); i++)
		is_listed[sources.profile.rows.items[i].function] = true;
	search_slowest_of_each(index, is_listed, &sources.slowest);
	index_vec featured = add_table(reply, &sources);
	profile_deinit(&sources.profile);
	VEC_FREE(&sources.edges);
	call_list_deinit(&sources.slowest);

	AUTO(sums_deinit) struct sums sums;
	index_read_sums(index, &sums);
	add_flame(reply, &sums);
	return featured;
}

static int compare_tallies(const void *left, const void *right)
{
	const struct function_tally *a = left;
	const struct function_tally *b = right;
	uint64_t weights[] = {MAX(a->total_ns, a->cpu_ns), MAX(b->total_ns, b->cpu_ns)};
	return weights[0] != weights[1] ? COMPARE(weights[1], weights[0]) : COMPARE(b->calls, a->calls);
}

void functions_write_range(struct reply *reply, uint64_t from_ns, uint64_t to_ns)
{
	const struct trace_index *index = &reply->viewer->index;
	AUTO(range_deinit) struct range range;
	range_init(&range, index, from_ns, to_ns);
	size_t count = index->trace->functions.count;
	vec_sort(range.functions, count, sizeof(*range.functions), compare_tallies);
	json_open(&reply->json, "functions", '[');
	for (size_t i = 0; i < MIN(count, MAX_FUNCTIONS); i++) {
		const struct function_tally *tally = &range.functions[i];
		if (!tally->calls && !tally->total_ns && !tally->cpu_ns)
			break;
		json_open(&reply->json, NULL, '{');
		reply_name(reply, "name", tally->function);
		json_number(&reply->json, "calls", tally->calls);
		json_number(&reply->json, "total_ns", tally->total_ns);
		json_number(&reply->json, "self_ns", tally->self_ns);
		json_number(&reply->json, "cpu_ns", tally->cpu_ns);
		json_close(&reply->json, '}');
	}
	json_close(&reply->json, ']');
	add_flame(reply, &range.sums);
}

// Each function's cells are fives of the calls, the shortest and the longest duration, and that call's end and id.
void functions_write_trends(struct reply *reply, const struct trend_wish *wish)
{
	struct json *json = &reply->json;
	AUTO(trend_deinit) struct trend trend;
	trend_init(&trend, &reply->viewer->index, wish);
	size_t periods = trend.edges_ns.count - 1;
	json_open(json, "trends", '{');
	json_open(json, "edges", '[');
	VEC_EACH(edge_ns, &trend.edges_ns)
		json_number(json, NULL, *edge_ns);
	json_close(json, ']');
	json_open(json, "functions", '[');
	for (size_t i = 0; i < wish->function_count; i++) {
		json_open(json, NULL, '{');
		reply_name(reply, "name", wish->functions[i]);
		json_open(json, "cells", '[');
		for (const struct trend_cell *cell = &trend.cells[i * periods]; cell < &trend.cells[(i + 1) * periods];
		     cell++)
			REPLY_NUMBERS(reply, (int64_t)cell->calls, (int64_t)cell->min_ns, (int64_t)cell->max_ns,
				      (int64_t)cell->slowest_end_ns, cell->slowest_id);
		json_close(json, ']');
		json_close(json, '}');
	}
	json_close(json, ']');
	json_close(json, '}');
}
