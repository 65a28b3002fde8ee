#include "query/samples.h"

#include <assert.h>
#include <inttypes.h>

#include "present/stacks.h"
#include "query/scan.h"

enum {
	MOST_FRAMES = 256
};

enum sample_column {
	SAMPLED_PID,
	SAMPLED_TID,
	SAMPLED_TASK,
	SAMPLED_TIME,
	SAMPLED_CPU,
	SAMPLED_FUNCTION,
	SAMPLED_MODULE,
	SAMPLED_STACK,
	SAMPLED_CALL,
	SAMPLED_IN_KERNEL,
	SAMPLED_IN_WEFT,
	SAMPLED_INLINED,
	SAMPLED_FILE,
	SAMPLED_LINE,
	SAMPLED_ADDRESS,
	SAMPLED_COLUMN_COUNT,
};

static const struct sql_column COLUMNS[SAMPLED_COLUMN_COUNT + 1] = {
	[SAMPLED_PID] = {"pid", "INTEGER"},
	[SAMPLED_TID] = {"tid", "INTEGER"},
	[SAMPLED_TASK] = {SQL_TASK, "INTEGER"},
	[SAMPLED_TIME] = {"time_ns", "INTEGER"},
	[SAMPLED_CPU] = {"cpu_ns", "INTEGER", "the CPU time that it stands for"},
	[SAMPLED_FUNCTION] = {"function", "TEXT", "the innermost, or null in weft's own code"},
	[SAMPLED_MODULE] = {"module", "TEXT"},
	[SAMPLED_STACK] = {"stack", "TEXT", "innermost first, as in 'copy < step < main'"},
	[SAMPLED_CALL] = {"call_id", "INTEGER", "the innermost timed call that it fell in"},
	[SAMPLED_IN_KERNEL] = {"in_kernel", "INTEGER"},
	[SAMPLED_IN_WEFT] = {"in_weft", "INTEGER"},
	[SAMPLED_INLINED] = {"inlined", "INTEGER", "whether its function is"},
	[SAMPLED_FILE] = {"file", "TEXT"},
	[SAMPLED_LINE] = {"line", "INTEGER", "that its function was at"},
	[SAMPLED_ADDRESS] = {"address", "TEXT", "of its instruction, in the module's file"},
};

// Its extra bytes are its stack, as text.
struct sample_row {
	struct row_head head;
	struct task task;
	uint64_t time_ns, ns;
	uint64_t address; // or 0
	int64_t call_id;  // or 0
	uint32_t thread, function, flags;
	struct source_line source;
};

struct gatherer {
	struct call_visitor visitor;
	struct scan *scan;
};

// A filter may have left out the function that the instruction is in.
static uint64_t address_of(const struct trace *trace, const struct cpu_sample *sample)
{
	const struct trace_place *place = sample->place ? &trace->places.items[sample->place - 1] : NULL;
	if (!place || place->function == NO_INDEX || sample->function == NO_INDEX)
		return 0;
	bool is_in_module =
		trace->functions.items[place->function].module == trace->functions.items[sample->function].module;
	return is_in_module && trace_has_address(trace, place->function) ? place->address : 0;
}

static void add_row(struct call_visitor *visitor, const struct cpu_sample *sample)
{
	struct scan *scan = ((struct gatherer *)visitor)->scan;
	bool wants_stack = scan_uses(scan, SAMPLED_STACK) && scan_wants(scan, sample->thread, sample->time_ns);
	AUTO_FREE char *line = wants_stack ? stack_line_of_sample(scan->trace, sample, MOST_FRAMES) : NULL;
	struct sample_row row = {
		.task = sample->task,
		.time_ns = sample->time_ns,
		.ns = sample->ns,
		.address = address_of(scan->trace, sample),
		.call_id = sample->call_id,
		.thread = sample->thread,
		.function = sample->function,
		.flags = sample->flags,
	};
	if (scan_uses(scan, SAMPLED_FILE) || scan_uses(scan, SAMPLED_LINE))
		row.source = cpu_sample_line(scan->trace, sample);
	struct cursor extra = cursor_over(line, line ? strlen(line) + 1 : 0);
	visitor->done |= !scan_add(scan, &row, extra, sample->thread, sample->time_ns);
}

static void produce(struct scan *scan)
{
	struct gatherer gatherer = {
		.visitor = {.sample = add_row, .wants_beginnings = scan_uses(scan, SAMPLED_CALL)},
		.scan = scan,
	};
	if (!trace_has_samples(scan->trace))
		return;
	if (!scan->index)
		return scan_note_walk(scan, calls_walk(scan->trace, scan->filter, &gatherer.visitor));
	for (size_t i = 0; i < scan->index->stretches.count && !gatherer.visitor.done; i++) {
		const struct stretch *stretch = &scan->index->stretches.items[i];
		if (stretch->first_sample_ns <= scan->test.to_ns && stretch->last_sample_ns >= scan->test.from_ns)
			index_replay(scan->index, i, &gatherer.visitor);
	}
	scan_note_index(scan);
}

// A row's id is its place among all samples.
static enum index_need need_of_index(const struct scan *scan)
{
	bool has_window = scan->test.from_ns || scan->test.to_ns != UINT64_MAX;
	return has_window && !scan->uses_row_ids && trace_has_samples(scan->trace) ? INDEX_WORTH_BUILDING
										   : INDEX_UNUSED;
}

static void cell(const struct scan *scan, const void *bytes, struct cursor extra, int column, sqlite3_context *result)
{
	const struct sample_row *row = bytes;
	const struct trace *trace = scan->trace;
	bool has_function = row->function != NO_INDEX;
	switch (column) {
	case SAMPLED_PID:
		return cell_number(result, trace_pid_of(trace, row->thread));
	case SAMPLED_TID:
		return cell_number(result, trace->threads.items[row->thread].tid);
	case SAMPLED_TASK:
		return cell_task(result, row->task);
	case SAMPLED_TIME:
		return cell_number(result, row->time_ns);
	case SAMPLED_CPU:
		return cell_number(result, row->ns);
	case SAMPLED_FUNCTION:
		return cell_text(result, has_function ? trace->functions.items[row->function].name : NULL);
	case SAMPLED_MODULE:
		return cell_text(result, has_function ? trace_module_name_or_null(trace, row->function) : NULL);
	case SAMPLED_STACK:
		return cell_new_text(result, cursor_left(&extra) ? must_strdup(cursor_string(&extra)) : NULL);
	case SAMPLED_CALL:
		return cell_id(result, row->call_id);
	case SAMPLED_INLINED:
		return cell_number(result, trace_is_inlined(trace, row->function));
	case SAMPLED_FILE:
		return cell_text(result, row->source.file);
	case SAMPLED_LINE:
		return cell_number(result, row->source.line ? row->source.line : UINT64_MAX);
	case SAMPLED_ADDRESS:
		return cell_new_text(result, row->address ? must_format("0x%" PRIx64, row->address) : NULL);
	case SAMPLED_IN_KERNEL:
		return cell_number(result, (row->flags & SAMPLE_IN_KERNEL) != 0);
	default:
		assert(column == SAMPLED_IN_WEFT);
		return cell_number(result, (row->flags & SAMPLE_IN_WEFT) != 0);
	}
}

const struct sql_table samples_table = {
	.name = "samples",
	.help = "One row for each sample of a thread on the CPU, from 'record --sample' or --budget",
	.columns = COLUMNS,
	.row_size = sizeof(struct sample_row),
	.is_large = true,
	.tid_column = "tid",
	.time_column = "time_ns",
	.need_of_index = need_of_index,
	.produce = produce,
	.cell = cell,
};
