#include "present/page_functions.h"

enum {
	MAX_FUNCTIONS = 20000,
	MAX_NODES = 60000,
	// Four bars for each doubling.
	BUCKETS_PER_BAR = HISTOGRAM_STEPS / 4,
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
	const struct trace_estimate *estimate = profile_find_estimate(profile, totals->function);
	json_bool(json, "count_is_whole", profile_count_is_whole(profile, totals));
	if (estimate) {
		json_number(json, "estimated_calls", estimate->calls);
		json_number(json, "estimated_calls_error", estimate->error);
	}
	if (!totals->cpu)
		return;
	json_number(json, "cpu_self_ns", totals->cpu->best_self.ns);
	json_number(json, "cpu_error_ns", totals->cpu->best_self.error_ns);
	json_number(json, "cpu_total_ns", totals->cpu->best_total.ns);
}

static void add_function(struct page *page, const struct profile *profile, const struct function_totals *totals)
{
	static const struct {
		const char *key;
		unsigned percent;
	} percentiles[] = {{"p50_ns", 50}, {"p99_ns", 99}, {"max_ns", 100}};
	struct json *json = &page->json;
	const struct trace *trace = page->scene.trace;
	const struct trace_function *function = &trace->functions.items[totals->function];
	AUTO_FREE char *source = function->file ? must_format("%s:%u", basename(function->file), function->line) : NULL;
	json_open(json, NULL, '{');
	json_number(json, "name", page_name(page, totals->function));
	page_text(page, "where", source ? source : trace->modules.items[function->module].name);
	json_number(json, "calls", totals_calls(totals) + totals->counted);
	json_string(json, "demoted", demotion_name(function->demoted));
	bool is_timed = totals_calls(totals) || totals->inherited;
	json_optional(json, "total_ns", is_timed ? totals->total_ns : JSON_NULL);
	json_number(json, "elapsed_ns", totals->elapsed_ns);
	json_number(json, "max_elapsed_ns", totals->max_elapsed_ns);
	json_number(json, "error_ns", calls_error_ns(trace, page->scene.filter, totals->events));
	json_optional(json, "self_ns", is_timed ? totals->self_ns : JSON_NULL);
	json_optional(json, "off_cpu_ns", trace->start.features & RECORDED_SCHED ? totals->off_cpu_ns : JSON_NULL);
	json_number(json, "parked_ns", totals->parked_ns);
	for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++)
		json_optional(json, percentiles[i].key,
			      totals_calls(totals) ? totals_percentile_ns(totals, percentiles[i].percent) : JSON_NULL);
	add_estimates(json, profile, totals);
	add_histogram(json, &totals->durations);
	json_close(json, '}');
	page->slowest_end_ns[totals->function] = totals->slowest_end_ns;
}

void page_add_functions(struct page *page)
{
	AUTO(profile_deinit) struct profile profile = page->profile;
	page->profile = (struct profile){0};
	VEC_SORT(&profile.rows, compare_totals);
	uint64_t calls = 0;
	uint64_t self_ns = 0;
	json_open(&page->json, "functions", '[');
	VEC_EACH(totals, &profile.rows) {
		calls += totals_calls(totals) + totals->counted;
		self_ns += totals->self_ns;
		if (totals - profile.rows.items < MAX_FUNCTIONS)
			add_function(page, &profile, totals);
	}
	json_close(&page->json, ']');
	json_number(&page->json, "functions_called", profile.rows.count);
	json_number(&page->json, "calls", calls);
	json_number(&page->json, "self_ns", self_ns);
	json_number(&page->json, "cpu_ns", profile_cpu_ns(&profile));
	json_number(&page->json, "samples", profile.cpu.program.count);
	json_number(&page->json, "sampled_ns", profile.cpu.program.ns);
	json_number(&page->json, "weft_cpu_ns", profile.cpu.weft.ns);
}

// The least weight with which so many nodes at most are left.
static uint64_t least_weight(const uint64_t *weights, size_t count)
{
	AUTO(histogram_deinit) struct histogram spread = {0};
	for (size_t i = 0; i < count; i++)
		histogram_add(&spread, MIN(weights[i], INT64_MAX / 2), 1);
	if (count <= MAX_NODES)
		return 1;
	uint64_t heaviest_left_out = histogram_value_at(&spread, count - MAX_NODES);
	return histogram_bucket_start(histogram_bucket(heaviest_left_out) + 1);
}

// Fours of a node's parent plus one, its name, its calls, and the time at and below it: CPU time, or else self time.
static void add_stacks(struct page *page, const struct tree *tree, bool by_cpu)
{
	AUTO_FREE uint64_t *weights = NEW_ARRAY(uint64_t, tree->nodes.count);
	AUTO_FREE uint32_t *numbers = NEW_ARRAY(uint32_t, tree->nodes.count);
	for (size_t i = tree->nodes.count; i-- > 0;) {
		weights[i] += by_cpu ? tree->cpu.items[i].own.ns : tree->nodes.items[i].self_ns;
		if (tree->nodes.items[i].parent != NO_INDEX)
			weights[tree->nodes.items[i].parent] += weights[i];
	}
	uint64_t least = least_weight(weights, tree->nodes.count);
	json_number(&page->json, by_cpu ? "cpu_flame_min_ns" : "flame_min_ns", least);
	json_open(&page->json, by_cpu ? "cpu_flame" : "flame", '[');
	for (uint32_t i = 0, count = 0; i < tree->nodes.count; i++) {
		const struct tree_node *node = &tree->nodes.items[i];
		if (weights[i] < least)
			continue;
		numbers[i] = ++count;
		json_number(&page->json, NULL, node->parent == NO_INDEX ? 0 : numbers[node->parent]);
		json_number(&page->json, NULL, page_name(page, node->function));
		json_optional(&page->json, NULL, tree_is_only_sampled(tree, i) ? JSON_NULL : node->calls);
		json_number(&page->json, NULL, weights[i]);
	}
	json_close(&page->json, ']');
}

void page_add_flame(struct page *page)
{
	AUTO(tree_deinit) struct tree tree = page->tree;
	page->tree = (struct tree){0};
	add_stacks(page, &tree, false);
	if (tree.cpu.count)
		add_stacks(page, &tree, true);
}
