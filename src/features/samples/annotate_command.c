#include "features/samples/annotate_command.h"

#include <inttypes.h>

#include "base/units.h"
#include "cli/absence.h"
#include "cli/reading.h"
#include "features/samples/listing.h"
#include "present/escape.h"
#include "present/estimate.h"

enum {
	HOTTEST_LINES = 5
};

static const struct column_spec LINE_COLUMNS[] = {
	{"file", NULL, CELL_TEXT},
	{"line", NULL, CELL_ID},
	{"function", NULL, CELL_TEXT},
	{"inlined", NULL, CELL_BOOL},
	{"samples", NULL, CELL_COUNT},
	{"cpu_self_ns", NULL, CELL_DURATION},
	{"cpu_error_ns", NULL, CELL_DURATION},
	{"cpu_inlined_ns", NULL, CELL_DURATION},
	{"cpu_total_ns", NULL, CELL_DURATION},
	{NULL, "Share", CELL_COUNT},
	{NULL, "Self CPU", CELL_DURATION},
	{NULL, "±", CELL_DURATION},
	{NULL, "Total CPU", CELL_DURATION},
	{NULL, "Line", CELL_TEXT},
	{"text", "Source", CELL_TEXT},
};

static const struct column_spec INSTRUCTION_COLUMNS[] = {
	{"address", NULL, CELL_ADDRESS}, {"module", NULL, CELL_TEXT},
	{"function", NULL, CELL_TEXT},   {"text", NULL, CELL_TEXT},
	{"file", NULL, CELL_TEXT},       {"line", NULL, CELL_ID},
	{"samples", NULL, CELL_COUNT},   {"cpu_self_ns", NULL, CELL_DURATION},
};

struct annotator {
	struct reading reading;
	struct annotation annotation;
	struct source_texts texts;
	bool shows_instructions;
	listed_instruction_vec instructions;
};

static void add_line_row(struct table *table, struct annotator *annotator, const struct line_totals *line)
{
	struct trace *trace = annotator->reading.trace;
	const struct source_line *where = &line->where;
	struct cpu_time own = tally_time(&line->own, annotator->annotation.period_ns);
	const char *text =
		where->file ? source_file_line(source_texts_find(&annotator->texts, where->file), where->line) : NULL;
	AUTO_FREE char *place = where->file ? must_format("%s:%u", basename(where->file), where->line) : NULL;
	table_text(table, where->file);
	table_number(table, where->file ? where->line : CELL_NULL);
	table_text(table, trace_function_name(trace, where->function));
	table_number(table, trace_is_inlined(trace, where->function));
	table_number(table, line->own.count);
	table_number(table, own.ns);
	table_number(table, own.error_ns);
	table_number(table, line->inlined.ns);
	table_number(table, line->total.ns);
	table_text(table, label_share(own.ns, annotator->annotation.own.ns).text);
	table_text(table, label_about_duration(own.ns).text);
	table_number(table, own.error_ns);
	table_text(table, label_about_duration(line->total.ns).text);
	table_text(table, place ? place : "(no line)");
	table_text(table, text && annotator->reading.format == OUTPUT_TEXT ? text + strspn(text, " ") : text);
}

static void print_hottest(struct annotator *annotator)
{
	struct reading *reading = &annotator->reading;
	const struct annotation *annotation = &annotator->annotation;
	struct table table;
	table_begin(&table, reading->format, &reading->json, "lines", LINE_COLUMNS, ARRAY_SIZE(LINE_COLUMNS));
	for (uint64_t i = 0; i < reading_rows(reading, annotation->lines.count, HOTTEST_LINES); i++)
		add_line_row(&table, annotator, &annotation->lines.items[i]);
	table_end(&table);
}

static struct label label_part(const struct tally *part, const struct tally *whole)
{
	return part->count ? label_share(part->ns, whole->ns) : (struct label){""};
}

static void print_source(struct annotator *annotator)
{
	const struct annotation *annotation = &annotator->annotation;
	AUTO_VEC listed_line_vec listed =
		listing_of_lines(&annotator->texts, annotation->lines.items, annotation->lines.count);
	VEC_EACH(line, &listed) {
		if (line == listed.items || strcmp(line[-1].file, line->file) != 0) {
			printf("\n  Self  Total CPU    Line  ");
			escape_print(stdout, line->file);
			putchar('\n');
		}
		if (line->follows_gap)
			printf("%25s\n", "...");
		printf("%6s %10s %7u  ", label_part(&line->own, &annotation->own).text,
		       line->total.count ? label_about_duration(line->total.ns).text : "", line->line);
		escape_print(stdout, line->text ? line->text : "");
		putchar('\n');
	}
}

static void print_instruction(struct annotator *annotator, const struct listed_instruction *listed)
{
	const struct instruction_totals *totals = listed->totals;
	AUTO_FREE char *text = escape_text(listed->text, "");
	bool has_line = totals && totals->where.file && totals->where.line;
	printf("%6s %10" PRIx64 "  %-*s", totals ? label_part(&totals->own, &annotator->annotation.own).text : "",
	       listed->address, has_line ? 44 : 0, text);
	if (has_line) {
		AUTO_FREE char *file = escape_text(basename(totals->where.file), "");
		printf("  %s:%u", file, totals->where.line);
	}
	putchar('\n');
}

static void print_instructions(struct annotator *annotator)
{
	VEC_EACH(listed, &annotator->instructions) {
		if (listed == annotator->instructions.items || listed[-1].holder != listed->holder) {
			AUTO_FREE char *name = reading_short_name(&annotator->reading, listed->holder);
			printf("\n  Self    Address  In ");
			escape_print(stdout, name);
			putchar('\n');
		} else if (listed->follows_gap) {
			printf("%17s\n", "...");
		}
		print_instruction(annotator, listed);
	}
}

static void list_instructions(struct annotator *annotator)
{
	struct reading *reading = &annotator->reading;
	struct table table;
	table_begin(&table, reading->format, &reading->json, "instructions", INSTRUCTION_COLUMNS,
		    ARRAY_SIZE(INSTRUCTION_COLUMNS));
	VEC_EACH(listed, &annotator->instructions) {
		const struct instruction_totals *totals = listed->totals;
		table_number(&table, listed->address);
		table_text(&table, trace_module_name_of(reading->trace, listed->holder));
		table_text(&table, trace_function_name(reading->trace, listed->holder));
		table_text(&table, listed->text);
		table_text(&table, totals ? totals->where.file : NULL);
		table_number(&table, totals && totals->where.line ? totals->where.line : CELL_NULL);
		table_number(&table, totals ? totals->own.count : 0);
		table_number(&table, totals ? totals->own.ns : 0);
	}
	table_end(&table);
}

static void print_text(struct annotator *annotator)
{
	const struct annotation *annotation = &annotator->annotation;
	print_hottest(annotator);
	if (annotator->shows_instructions)
		print_instructions(annotator);
	else
		print_source(annotator);
	printf("\nShares are of the %s in the function's own code, from %s. That includes what was inlined in it.\n"
	       "Total CPU adds what a line called.%s\n",
	       label_about_duration(annotation->own.ns).text, label_things(annotation->own.count, "sample").text,
	       annotator->shows_instructions ? " A slow instruction's samples often land on the next one." : "");
}

static void print_result(struct annotator *annotator)
{
	struct reading *reading = &annotator->reading;
	const struct annotation *annotation = &annotator->annotation;
	if (reading->format == OUTPUT_TEXT)
		return print_text(annotator);
	// CSV has room for one table.
	if (reading->format == OUTPUT_JSON || !annotator->shows_instructions)
		print_hottest(annotator);
	if (annotator->shows_instructions)
		list_instructions(annotator);
	if (reading->format != OUTPUT_JSON)
		return;
	json_number(&reading->json, "samples", annotation->own.count);
	json_number(&reading->json, "cpu_self_ns", annotation->own.ns);
	json_number(&reading->json, "cpu_total_ns", annotation->total.ns);
}

static void say_shortcomings(struct annotator *annotator)
{
	struct trace *trace = annotator->reading.trace;
	VEC_EACH(file, &annotator->texts.files)
		if ((*file)->problem)
			say("%s", (*file)->problem);
	VEC_EACH(line, &annotator->annotation.lines)
		if (line->where.file)
			return;
	uint32_t function = annotator->annotation.lines.items->where.function;
	if (!trace_has_address(trace, function) || !trace->places.count)
		say("the trace has no lines for %s", trace_function_name(trace, function));
	else
		say("the trace has no lines for %s; 'weft symbolize' adds them from the debug file of %s%s",
		    trace_function_name(trace, function), trace_module_name_of(trace, function),
		    annotator->shows_instructions ? "" : ", and --asm shows its instructions");
}

static struct error *annotate(struct annotator *annotator, const char *glob)
{
	struct reading *reading = &annotator->reading;
	struct annotation *annotation = &annotator->annotation;
	TRY(trace_require_samples(reading->trace));
	AUTO(patterns_deinit) pattern_vec patterns = {0};
	patterns_add(&patterns, glob);
	AUTO_FREE bool *wanted = filter_match_functions(&patterns, reading->trace);
	if (!patterns.items->matched) {
		AUTO_FREE char *miss = absence_explain(reading->trace, patterns.items, "annotate", true);
		return error_create("%s", miss);
	}
	calls_walk(reading->trace, &reading->filter, annotation_begin(annotation, reading->trace, wanted));
	if (!annotation->lines.count)
		return error_create("no sample%s found '%s' running; record for longer, or with a higher --sample",
				    filter_hides_calls(&reading->filter) ? " that passes the filters" : "", glob);
	VEC_SORT(&annotation->lines, compare_line_heat);
	AUTO(originals_deinit) struct originals files = {.trace = reading->trace};
	if (annotator->shows_instructions && !annotation->instructions.count)
		return error_create("no sample was in machine code of '%s' that lies in a file; leave out --asm", glob);
	if (annotator->shows_instructions)
		TRY(listing_of_instructions(&files, annotation->instructions.items, annotation->instructions.count,
					    &annotator->instructions));
	reading_begin(reading, stdout);
	print_result(annotator);
	say_shortcomings(annotator);
	reading_end(reading, &annotation->summary);
	return NULL;
}

static int run(const struct command *command, int argc, char **argv)
{
	struct annotator annotator = {0};
	const struct option_spec options[] = {
		{0, "asm", NULL, "Show instructions in place of source", option_flag, &annotator.shows_instructions},
		{0, "source", "DIR", "Look for source files in this folder first", option_text,
		 &annotator.texts.folder},
		{0},
	};
	unsigned flags = READ_FILTERS | READ_TABLE | READ_SAMPLES | READ_NO_FUNCTIONS;
	int first = reading_parse(&annotator.reading, command, argc, argv, options, flags);
	if (first == argc)
		command_misuse(command,
			       "name the function to show, as in 'weft annotate main'; 'weft report' lists them");
	struct error *error = reading_open(&annotator.reading, command, argc - first - 1, argv + first + 1, flags);
	annotator.texts.trace = annotator.reading.trace;
	if (!error)
		error = annotate(&annotator, argv[first]);
	listed_instructions_deinit(&annotator.instructions);
	source_texts_deinit(&annotator.texts);
	annotation_deinit(&annotator.annotation);
	reading_deinit(&annotator.reading);
	return conclude(error, EXIT_FAILURE);
}

const struct command annotate_command = {
	.name = "annotate",
	.summary = "Show a function's source, with CPU time by line",
	.usage = "weft annotate [OPTION...] FUNCTION [TRACE]",
	.example = "weft annotate --asm parse_row",
	.run = run,
};
