#include "query/stacks.h"

#include "analysis/tree.h"
#include "query/scan.h"

enum {
	MOST_FRAMES = 256
};

enum stack_column {
	STACK_ID,
	STACK_PARENT,
	STACK_FUNCTION,
	STACK_MODULE,
	STACK_DEPTH,
	STACK_TEXT,
	STACK_CALLS,
	STACK_TOTAL,
	STACK_SELF,
	STACK_RECURSIVE,
	STACK_CPU_SELF,
	STACK_CPU_TOTAL,
	STACK_INLINED,
	STACK_COLUMN_COUNT,
};

static const struct sql_column COLUMNS[STACK_COLUMN_COUNT + 1] = {
	[STACK_ID] = {"id", "INTEGER", "good only within one query"},
	[STACK_PARENT] = {"parent_id", "INTEGER"},
	[STACK_FUNCTION] = {"function", "TEXT", "the innermost"},
	[STACK_MODULE] = {"module", "TEXT"},
	[STACK_DEPTH] = {"depth", "INTEGER"},
	[STACK_TEXT] = {"stack", "TEXT", "innermost first, as in 'copy < step < main'"},
	[STACK_CALLS] = {"calls", "INTEGER", "those that were timed; null if only samples saw the stack"},
	[STACK_TOTAL] = {"total_ns", "INTEGER"},
	[STACK_SELF] = {"self_ns", "INTEGER"},
	[STACK_RECURSIVE] = {"recursive", "INTEGER", "its function is further out in it too"},
	[STACK_CPU_SELF] = {"cpu_self_ns", "INTEGER", "an estimate, from samples"},
	[STACK_CPU_TOTAL] = {"cpu_total_ns", "INTEGER"},
	[STACK_INLINED] = {"inlined", "INTEGER"},
};

// Its extra bytes are its stack, as text.
struct stack_row {
	struct row_head head;
	uint64_t figures[STACK_COLUMN_COUNT]; // by column; UINT64_MAX is null
	uint32_t function;
};

// The index lacks the lightest stacks of a trace that has very many.
static void gather_sums(struct scan *scan, struct sums *sums)
{
	if (scan->index && scan->index->facts.has_all_stacks) {
		index_read_sums(scan->index, sums);
		return scan_note_index(scan);
	}
	AUTO(tree_deinit) struct tree tree;
	tree_init(&tree, scan->trace, scan->filter);
	scan_note_walk(scan, tree.summary);
	sums_init(sums);
	for (size_t i = 0; i < tree.nodes.count; i++) {
		const struct tree_node *node = &tree.nodes.items[i];
		VEC_PUSH(&sums->nodes,
			 (struct sum){node->function, node->parent + 1, node->calls, node->total_ns, node->self_ns});
		VEC_PUSH(&sums->details, (struct sum_detail){.cpu_ns = tree.cpu.count ? tree.cpu.items[i].own.ns : 0,
							     .recursive = node->recursive});
	}
}

static void spell_stack(const struct trace *trace, const struct sums *sums, uint32_t node, byte_vec *text)
{
	for (size_t i = 0; node && i < MOST_FRAMES; i++, node = sums->nodes.items[node].parent) {
		uint32_t function = sums->nodes.items[node].function;
		const char *name = trace->functions.items[function].name;
		const char *mark = trace_function_mark(trace, function);
		bytes_append(text, " < ", i ? strlen(" < ") : 0);
		bytes_append(text, name, strlen(name));
		bytes_append(text, mark, strlen(mark));
	}
	bytes_string(text, node ? " < ..." : "");
}

static void produce(struct scan *scan)
{
	AUTO(sums_deinit) struct sums sums;
	gather_sums(scan, &sums);
	AUTO_FREE struct sum_weight *weights = sums_weigh(&sums);
	AUTO_FREE uint32_t *lengths = NEW_ARRAY(uint32_t, sums.nodes.count);
	AUTO_VEC byte_vec text = {0};
	bool has_samples = trace_has_samples(scan->trace);
	for (uint32_t i = 1; i < sums.nodes.count; i++) {
		const struct sum *node = &sums.nodes.items[i];
		bool is_inlined = trace_is_inlined(scan->trace, node->function);
		bool is_timed = node->calls || node->total_ns || node->self_ns || !(weights[i].cpu_ns || is_inlined);
		lengths[i] = lengths[node->parent] + 1;
		struct stack_row row = {
			.figures =
				{
					[STACK_ID] = i,
					[STACK_PARENT] = node->parent ? node->parent : UINT64_MAX,
					[STACK_DEPTH] = lengths[node->parent],
					[STACK_CALLS] = is_timed ? node->calls : UINT64_MAX,
					[STACK_TOTAL] = is_timed ? node->total_ns : UINT64_MAX,
					[STACK_SELF] = is_timed ? node->self_ns : UINT64_MAX,
					[STACK_RECURSIVE] = sums.details.items[i].recursive,
					[STACK_CPU_SELF] = has_samples ? sums.details.items[i].cpu_ns : UINT64_MAX,
					[STACK_CPU_TOTAL] = has_samples ? weights[i].cpu_ns : UINT64_MAX,
					[STACK_INLINED] = is_inlined,
				},
			.function = node->function,
		};
		text.count = 0;
		if (scan_uses(scan, STACK_TEXT))
			spell_stack(scan->trace, &sums, i, &text);
		if (!scan_add(scan, &row, cursor_over(text.items, text.count), NO_INDEX, 0))
			return;
	}
}

static void cell(const struct scan *scan, const void *bytes, struct cursor extra, int column, sqlite3_context *result)
{
	const struct stack_row *row = bytes;
	switch (column) {
	case STACK_FUNCTION:
		return cell_text(result, scan->trace->functions.items[row->function].name);
	case STACK_MODULE:
		return cell_text(result, trace_module_name_or_null(scan->trace, row->function));
	case STACK_TEXT:
		return cell_new_text(result, must_strdup(cursor_string(&extra)));
	default:
		cell_number(result, row->figures[column]);
	}
}

const struct sql_table stacks_table = {
	.name = "stacks",
	.help = "One row for each distinct stack, as in 'weft tree'",
	.columns = COLUMNS,
	.row_size = sizeof(struct stack_row),
	.need_of_index = scan_needs_totals,
	.produce = produce,
	.cell = cell,
};
