// The tree command.
#include "analysis/tree.h"

#include "base/units.h"
#include "cli/absence.h"
#include "cli/cpu_report.h"
#include "cli/reading.h"
#include "present/estimate.h"

enum {
	MAX_INDENT = 48,
	MAX_CALLER_DEPTH = 256,
	SMALL_TREE = 100,
};

static const double DEFAULT_TEXT_PERCENT = 1;

static const struct column_spec COLUMNS[] = {
	{"id", NULL, CELL_ID},
	{"parent_id", NULL, CELL_ID},
	{"depth", NULL, CELL_ID},
	{"name", NULL, CELL_TEXT},
	{"module", NULL, CELL_TEXT},
	{NULL, "Share", CELL_COUNT},
	{NULL, "Total CPU", CELL_DURATION},
	{NULL, "±", CELL_DURATION},
	{NULL, "Self CPU", CELL_DURATION},
	{"calls", NULL, CELL_COUNT},
	{NULL, "Calls", CELL_COUNT},
	{"total_ns", NULL, CELL_DURATION},
	{"error_ns", NULL, CELL_DURATION},
	{"self_ns", NULL, CELL_DURATION},
	{NULL, "Total", CELL_DURATION},
	{NULL, "±", CELL_DURATION},
	{NULL, "Elapsed", CELL_DURATION},
	{NULL, "Self", CELL_DURATION},
	{NULL, "Function", CELL_TEXT},
	{"demoted", NULL, CELL_TEXT},
	{NULL, "Demoted", CELL_TEXT},
	{"cut", NULL, CELL_COUNT},
	{NULL, "Cut", CELL_COUNT},
	{"elapsed_ns", NULL, CELL_DURATION},
	{"sampled", NULL, CELL_BOOL},
	{"samples", NULL, CELL_COUNT},
	{"cpu_self_ns", NULL, CELL_DURATION},
	{"cpu_total_ns", NULL, CELL_DURATION},
	{"cpu_error_ns", NULL, CELL_DURATION},
	{"cpu_total_error_ns", NULL, CELL_DURATION},
	{"inlined", NULL, CELL_BOOL},
};

struct pruning {
	uint64_t max_depth;
	double min_percent; // negative for the default
};

struct sibling {
	uint32_t parent_plus_one, node;
	uint64_t cpu_ns, total_ns;
};

struct visit {
	uint32_t node, depth;
};

typedef VEC(struct sibling) sibling_vec;
typedef VEC(struct visit) visit_vec;

// The heaviest child comes last, so that it is the first off the stack.
static int compare_siblings(const void *left, const void *right)
{
	const struct sibling *a = left;
	const struct sibling *b = right;
	if (a->parent_plus_one != b->parent_plus_one)
		return COMPARE(a->parent_plus_one, b->parent_plus_one);
	if (a->cpu_ns != b->cpu_ns)
		return COMPARE(a->cpu_ns, b->cpu_ns);
	return a->total_ns != b->total_ns ? COMPARE(a->total_ns, b->total_ns) : COMPARE(b->node, a->node);
}

static void push_children(const sibling_vec *siblings, uint32_t parent, uint32_t depth, visit_vec *pending)
{
	size_t at = parent == NO_INDEX ? 0 : COUNT_UP_TO(siblings->items, siblings->count, parent_plus_one, parent);
	for (; at < siblings->count && siblings->items[at].parent_plus_one == parent + 1; at++)
		VEC_PUSH(pending, (struct visit){siblings->items[at].node, depth});
}

static bool leads_with_cpu(const struct tree *tree)
{
	return tree->cpu_summary.program.count;
}

// The caller frees it.
static char *indent_name(const struct reading *reading, const struct tree *tree, struct visit visit)
{
	AUTO_FREE char *name = reading_short_name(reading, tree->nodes.items[visit.node].function);
	const char *mark = tree_is_only_sampled(tree, visit.node) ? "~" : "";
	if (visit.depth > MAX_INDENT)
		return must_format("%*s[%u] %s%s", 2 * MAX_INDENT, "", visit.depth, mark, name);
	return must_format("%*s%s%s", 2 * (int)visit.depth, "", mark, name);
}

// Its figures are all CELL_NULL if the trace has no samples.
struct node_figures {
	uint64_t samples;
	struct cpu_time self, total;
};

static struct node_figures figures_of(const struct trace *trace, const struct tree *tree, uint32_t node)
{
	if (!tree->cpu.count)
		return (struct node_figures){CELL_NULL, {CELL_NULL, CELL_NULL}, {CELL_NULL, CELL_NULL}};
	const struct node_cpu *cpu = &tree->cpu.items[node];
	uint64_t period_ns = cpu_summary_period_ns(&tree->cpu_summary, trace);
	return (struct node_figures){
		.samples = cpu->own.count,
		.self = tally_time(&cpu->own, period_ns),
		.total = tally_time(&cpu->total, period_ns),
	};
}

static void add_cpu_text(struct table *table, const struct tree *tree, const struct node_figures *cpu)
{
	bool is_shown = leads_with_cpu(tree);
	table_text(table, is_shown ? label_share(cpu->total.ns, tree->cpu_summary.program.ns).text : NULL);
	table_text(table, is_shown ? label_about_duration(cpu->total.ns).text : NULL);
	table_number(table, is_shown ? cpu->total.error_ns : CELL_NULL);
	table_text(table, is_shown && cpu->samples ? label_about_duration(cpu->self.ns).text : NULL);
}

// An inlined function may be there only as the way to a call.
static bool has_times(const struct trace *trace, const struct tree *tree, uint32_t index)
{
	const struct tree_node *node = &tree->nodes.items[index];
	bool is_only_way = trace_is_inlined(trace, node->function) && !node->calls && !node->total_ns;
	return !is_only_way && !tree_is_only_sampled(tree, index);
}

static void add_times(struct table *table, struct reading *reading, const struct tree *tree, uint32_t index)
{
	const struct tree_node *node = &tree->nodes.items[index];
	bool is_timed = has_times(reading->trace, tree, index);
	bool is_demoted = reading->trace->functions.items[node->function].demoted;
	uint64_t error_ns = calls_error_ns(reading->trace, &reading->filter, node->events);
	uint64_t calls = is_timed && !is_demoted ? node->calls : CELL_NULL;
	table_number(table, calls);
	if (calls != CELL_NULL && trace_is_inlined(reading->trace, node->function))
		table_text(table, label_about(label_count(calls)).text);
	else
		table_number(table, calls);
	table_number(table, is_timed ? node->total_ns : CELL_NULL);
	table_number(table, is_timed ? error_ns : CELL_NULL);
	table_number(table, is_timed ? node->self_ns : CELL_NULL);

	// Beside CPU times, text has only a total that covers every call.
	bool is_brief = leads_with_cpu(tree);
	bool has_total = is_timed && !(is_brief && is_demoted);
	table_number(table, has_total ? node->total_ns : CELL_NULL);
	table_number(table, is_brief || reading->filter.raw ? CELL_NULL : error_ns);
	table_number(table,
		     has_total ? reading_notable_elapsed_ns(reading, node->elapsed_ns, node->total_ns) : CELL_NULL);
	table_number(table, is_brief ? CELL_NULL : node->self_ns);
}

static void add_row(struct table *table, struct reading *reading, const struct tree *tree, struct visit visit)
{
	const struct tree_node *node = &tree->nodes.items[visit.node];
	struct trace *trace = reading->trace;
	const char *demoted = demotion_name(trace->functions.items[node->function].demoted);
	bool is_only_sampled = tree_is_only_sampled(tree, visit.node);
	struct node_figures cpu = figures_of(trace, tree, visit.node);
	AUTO_FREE char *indented = reading->format == OUTPUT_TEXT ? indent_name(reading, tree, visit) : NULL;
	table_number(table, visit.node);
	table_number(table, node->parent == NO_INDEX ? CELL_NULL : node->parent);
	table_number(table, visit.depth);
	table_text(table, trace_function_name(trace, node->function));
	table_text(table, trace_module_name_or_null(trace, node->function));
	add_cpu_text(table, tree, &cpu);
	add_times(table, reading, tree, visit.node);
	table_text(table, indented);
	table_text(table, demoted);
	table_text(table, leads_with_cpu(tree) ? NULL : demoted);
	table_number(table, node->cut);
	table_number(table, node->cut ? node->cut : CELL_NULL);
	table_number(table, has_times(trace, tree, visit.node) ? node->elapsed_ns : CELL_NULL);
	table_number(table, is_only_sampled);
	table_number(table, cpu.samples);
	table_number(table, cpu.self.ns);
	table_number(table, cpu.total.ns);
	table_number(table, cpu.self.error_ns);
	table_number(table, cpu.total.error_ns);
	table_number(table, trace_is_inlined(trace, node->function));
}

// A node without calls weighs what those below it do. The caller frees the result.
static uint64_t *weigh_nodes(const struct tree *tree)
{
	uint64_t *totals_ns = NEW_ARRAY(uint64_t, tree->nodes.count);
	for (size_t i = tree->nodes.count; i-- > 0;) {
		const struct tree_node *node = &tree->nodes.items[i];
		if (node->calls || node->total_ns)
			totals_ns[i] = node->total_ns;
		if (node->parent != NO_INDEX)
			totals_ns[node->parent] += totals_ns[i];
	}
	return totals_ns;
}

// The nodes with that share of the time, or of the CPU time, in order.
static sibling_vec choose_nodes(const struct tree *tree, double percent)
{
	sibling_vec all = {0};
	AUTO_FREE uint64_t *totals_ns = weigh_nodes(tree);
	double all_ns = 0;
	double all_cpu_ns = 0;
	for (uint32_t i = 0; i < tree->nodes.count; i++) {
		struct sibling sibling = {
			.parent_plus_one = tree->nodes.items[i].parent + 1,
			.node = i,
			.cpu_ns = tree->cpu.count ? tree->cpu.items[i].total.ns : 0,
			.total_ns = totals_ns[i],
		};
		all_ns += sibling.parent_plus_one ? 0 : (double)sibling.total_ns;
		all_cpu_ns += sibling.parent_plus_one ? 0 : (double)sibling.cpu_ns;
		VEC_PUSH(&all, sibling);
	}
	size_t kept = 0;
	VEC_EACH(sibling, &all) {
		bool has_time =
			(double)sibling->total_ns >= all_ns * percent / 100 && (all_ns || !all_cpu_ns || !percent);
		bool has_cpu = all_cpu_ns && (double)sibling->cpu_ns >= all_cpu_ns * percent / 100;
		if (has_time || has_cpu)
			all.items[kept++] = *sibling;
	}
	all.count = kept;
	VEC_SORT(&all, compare_siblings);
	return all;
}

static void print_legend(struct reading *reading, const struct tree *tree)
{
	cpu_report_summarize(reading, &tree->cpu_summary);
	if (leads_with_cpu(tree))
		puts("~ marks an estimate, whose ± holds 19 times in 20, and a stack that only samples saw. Total "
		     "includes "
		     "sleeps.");
	else
		reading_print_accuracy(reading);
	reading_print_elapsed_legend(reading);
}

static void print_tree(struct reading *reading, const struct tree *tree, struct pruning pruning)
{
	bool text = reading->format == OUTPUT_TEXT;
	// A small tree is shown whole, unless the user says otherwise.
	double usual_percent = text && tree->nodes.count > SMALL_TREE ? DEFAULT_TEXT_PERCENT : 0;
	double percent = pruning.min_percent >= 0 ? pruning.min_percent : usual_percent;
	AUTO_VEC sibling_vec siblings = choose_nodes(tree, percent);

	struct table table;
	AUTO_VEC visit_vec pending = {0};
	uint64_t shown = 0;
	table_begin(&table, reading->format, &reading->json, "nodes", COLUMNS, ARRAY_SIZE(COLUMNS));
	for (push_children(&siblings, NO_INDEX, 0, &pending); pending.count && shown < reading->limit; shown++) {
		struct visit visit = VEC_POP(&pending);
		add_row(&table, reading, tree, visit);
		if (visit.depth + 1 < pruning.max_depth)
			push_children(&siblings, visit.node, visit.depth + 1, &pending);
	}
	table_end(&table);
	if (!text) {
		cpu_report_summarize(reading, &tree->cpu_summary);
		return;
	}
	puts(tree->nodes.count ? "" : "No calls.");
	AUTO_FREE char *least = percent > 0 ? must_format(", with at least %g%% of the time each", percent) : NULL;
	if (shown < tree->nodes.count)
		printf("%s of %s stacks%s; --min-percent, --depth and --limit choose.\n", label_count(shown).text,
		       label_count(tree->nodes.count).text, least ? least : "");
	if (shown)
		print_legend(reading, tree);
}

static struct error *invert(struct reading *reading, struct tree *tree, pattern_vec *callers, uint64_t max_depth)
{
	AUTO_FREE bool *functions = filter_match_functions(callers, reading->trace);
	VEC_EACH(pattern, callers) {
		AUTO_FREE char *miss = absence_explain(reading->trace, pattern, "--callers", true);
		if (miss)
			return error_create("%s", miss);
	}
	AUTO(tree_deinit) struct tree top_down = *tree;
	tree_init_callers(tree, &top_down, functions, MIN(max_depth, MAX_CALLER_DEPTH));
	return NULL;
}

static int run(const struct command *command, int argc, char **argv)
{
	struct pruning pruning = {UINT64_MAX, -1};
	AUTO(patterns_deinit) pattern_vec callers = {0};
	const struct option_spec options[] = {
		{0, "callers", "GLOB", "Start from these functions, and show who called them", option_pattern,
		 &callers},
		{0, "depth", "N", "At most this many levels", option_count, &pruning.max_depth},
		{0, "min-percent", "P", "Leave out stacks with less of the time; 1 for a large tree in text",
		 option_percent, &pruning.min_percent},
		{0},
	};
	AUTO(reading_deinit) struct reading reading;
	struct error *error = reading_init(&reading, command, argc, argv, options,
					   READ_FILTERS | READ_TABLE | READ_STACKS | READ_SAMPLES);
	if (!pruning.max_depth)
		command_misuse(command, "--depth must be at least 1");
	if (error)
		return conclude(error, EXIT_FAILURE);
	AUTO(tree_deinit) struct tree tree;
	tree_init(&tree, reading.trace, &reading.filter);
	if (callers.count)
		error = invert(&reading, &tree, &callers, pruning.max_depth);
	if (error)
		return conclude(error, EXIT_FAILURE);
	reading_begin(&reading, stdout);
	print_tree(&reading, &tree, pruning);
	reading_end(&reading, &tree.summary);
	return conclude(NULL, EXIT_FAILURE);
}

const struct command tree_command = {
	.name = "tree",
	.summary = "Show the call tree, or the callers of a function",
	.usage = "weft tree [OPTION...] [TRACE]",
	.example = "weft tree --callers malloc --depth 3",
	.run = run,
};
