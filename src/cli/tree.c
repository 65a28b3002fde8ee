// The tree command.
#include "analysis/tree.h"

#include "base/units.h"
#include "cli/absence.h"
#include "cli/reading.h"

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
	{"calls", "Calls", CELL_COUNT},
	{"total_ns", "Total", CELL_DURATION},
	{"error_ns", "±", CELL_DURATION},
	{"self_ns", "Self", CELL_DURATION},
	{NULL, "Function", CELL_TEXT},
	{"demoted", "Demoted", CELL_TEXT},
	{"cut", NULL, CELL_COUNT},
	{NULL, "Cut", CELL_COUNT},
};

struct pruning {
	uint64_t max_depth;
	double min_percent; // negative for the default
};

struct sibling {
	uint32_t parent_plus_one, node;
	uint64_t total_ns;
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
	return a->total_ns != b->total_ns ? COMPARE(a->total_ns, b->total_ns) : COMPARE(b->node, a->node);
}

static void push_children(const sibling_vec *siblings, uint32_t parent, uint32_t depth, visit_vec *pending)
{
	size_t at = parent == NO_INDEX ? 0 : COUNT_UP_TO(siblings->items, siblings->count, parent_plus_one, parent);
	for (; at < siblings->count && siblings->items[at].parent_plus_one == parent + 1; at++)
		VEC_PUSH(pending, (struct visit){siblings->items[at].node, depth});
}

// The caller frees it.
static char *indent_name(const struct reading *reading, uint32_t function, uint32_t depth)
{
	AUTO_FREE char *name = reading_short_name(reading, function);
	if (depth > MAX_INDENT)
		return must_format("%*s[%u] %s", 2 * MAX_INDENT, "", depth, name);
	return must_format("%*s%s", 2 * (int)depth, "", name);
}

static void add_row(struct table *table, const struct reading *reading, const struct tree *tree, struct visit visit)
{
	const struct tree_node *node = &tree->nodes.items[visit.node];
	struct trace *trace = reading->trace;
	table_number(table, visit.node);
	table_number(table, node->parent == NO_INDEX ? CELL_NULL : node->parent);
	table_number(table, visit.depth);
	table_text(table, trace_function_name(trace, node->function));
	table_text(table, trace_module_name_of(trace, node->function));
	enum demotion demoted = trace->functions.items[node->function].demoted;
	table_number(table, demoted ? CELL_NULL : node->calls);
	table_number(table, node->total_ns);
	table_number(table, calls_error_ns(trace, &reading->filter, node->events));
	table_number(table, node->self_ns);
	AUTO_FREE char *indented =
		reading->format == OUTPUT_TEXT ? indent_name(reading, node->function, visit.depth) : NULL;
	table_text(table, indented);
	table_text(table, demotion_name(demoted));
	table_number(table, node->cut);
	table_number(table, node->cut ? node->cut : CELL_NULL);
}

static void print_tree(struct reading *reading, const struct tree *tree, struct pruning pruning)
{
	bool text = reading->format == OUTPUT_TEXT;
	// A small tree is shown whole, unless the user says otherwise.
	double usual_percent = text && tree->nodes.count > SMALL_TREE ? DEFAULT_TEXT_PERCENT : 0;
	double percent = pruning.min_percent >= 0 ? pruning.min_percent : usual_percent;
	double all_ns = 0;
	VEC_EACH(node, &tree->nodes)
		all_ns += node->parent == NO_INDEX ? (double)node->total_ns : 0;
	AUTO_VEC sibling_vec siblings = {0};
	for (uint32_t i = 0; i < tree->nodes.count; i++)
		if ((double)tree->nodes.items[i].total_ns >= all_ns * percent / 100)
			VEC_PUSH(&siblings,
				 (struct sibling){tree->nodes.items[i].parent + 1, i, tree->nodes.items[i].total_ns});
	VEC_SORT(&siblings, compare_siblings);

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
	if (!text)
		return;
	puts(tree->nodes.count ? "" : "No calls.");
	AUTO_FREE char *least = percent > 0 ? must_format(", with at least %g%% of the time each", percent) : NULL;
	if (shown < tree->nodes.count)
		printf("%s of %s stacks%s; --min-percent, --depth and --limit choose.\n", label_count(shown).text,
		       label_count(tree->nodes.count).text, least ? least : "");
	if (shown)
		reading_print_accuracy(reading);
}

static struct error *invert(struct reading *reading, struct tree *tree, pattern_vec *callers, uint64_t max_depth)
{
	AUTO_FREE bool *functions = filter_match_functions(callers, reading->trace);
	VEC_EACH(pattern, callers) {
		AUTO_FREE char *miss = absence_explain(reading->trace, pattern, "--callers");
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
	struct error *error =
		reading_init(&reading, command, argc, argv, options, READ_FILTERS | READ_TABLE | READ_STACKS);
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
