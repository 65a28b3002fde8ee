#include "cli/top_view.h"

#include <curses.h>
#include <limits.h>
#include <locale.h>
#include <sys/ioctl.h>

#include "base/units.h"
#include "present/escape.h"
#include "present/estimate.h"

enum {
	HEADING_LINES = 3
};

const char *const TOP_ORDERS[] = {"self", "total", "calls", "p50", "p99", "max", "name", "cpu", NULL};
static const char ORDER_KEYS[] = "stc59mnu";

static const struct column_spec TABLE_COLUMNS[] = {
	{NULL, "Self CPU", CELL_DURATION},    {NULL, "±", CELL_DURATION},
	{"calls", NULL, CELL_COUNT},          {"calls_per_second", "Calls/s", CELL_COUNT},
	{"total_ns", "Total", CELL_DURATION}, {"self_ns", "Self", CELL_DURATION},
	{"p50_ns", "p50", CELL_DURATION},     {"p99_ns", "p99", CELL_DURATION},
	{"max_ns", "Max", CELL_DURATION},     {"all_calls", "All calls", CELL_COUNT},
	{"name", "Function", CELL_TEXT},      {"module", "Module", CELL_TEXT},
	{"demoted", "Note", CELL_TEXT},       {"samples", NULL, CELL_COUNT},
	{"cpu_self_ns", NULL, CELL_DURATION}, {"cpu_error_ns", NULL, CELL_DURATION},
};

static uint64_t rank_of(const struct rate_row *row, enum top_order order)
{
	// What is not known wraps round to come last.
	const uint64_t ranks[TOP_ORDER_COUNT] = {row->self_ns + 1,
						 row->total_ns + 1,
						 row->calls + 1,
						 row->p50_ns + 1,
						 row->p99_ns + 1,
						 row->max_ns + 1,
						 [TOP_BY_CPU] = row->cpu.ns + 1};
	return ranks[order];
}

static enum top_order order_of(const struct top_view *view, const struct top_frame *frame)
{
	if (view->order != TOP_BY_WHAT_SUITS)
		return (enum top_order)view->order;
	return frame->is_sampled ? TOP_BY_CPU : TOP_BY_SELF;
}

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct rate_row *a = left, *b = right;
	enum top_order order = *(const enum top_order *)context;
	return rank_of(a, order) != rank_of(b, order) ? COMPARE(rank_of(b, order), rank_of(a, order))
						      : strcmp(a->name, b->name);
}

static uint64_t per_second(const struct top_frame *frame, const struct rate_row *row)
{
	if (row->calls == CELL_NULL)
		return CELL_NULL;
	return (uint64_t)((double)row->calls * NS_PER_S / (double)MAX(frame->span_ns, 1) + 0.5);
}

static void print_table(const struct top_view *view, const struct top_frame *frame)
{
	struct json json = {stdout};
	struct table table;
	if (view->format == OUTPUT_JSON) {
		json_open(&json, NULL, '{');
		json_number(&json, "time_ns", frame->time_ns);
		json_number(&json, "interval_ns", frame->span_ns);
		json_number(&json, "lost_events", frame->lost_events);
		json_optional(&json, "weft_cpu_ns", frame->is_sampled ? frame->weft_cpu_ns : JSON_NULL);
	} else {
		printf("\nAt %s, the last %s; %s lost so far\n", label_duration(frame->time_ns).text,
		       label_duration(frame->span_ns).text, label_things(frame->lost_events, "event").text);
	}
	table_begin(&table, view->format, &json, "functions", TABLE_COLUMNS, ARRAY_SIZE(TABLE_COLUMNS));
	for (const struct rate_row *row = frame->rows.items;
	     row && row < frame->rows.items + MIN(frame->rows.count, view->limit); row++) {
		table_text(&table, frame->is_sampled ? label_about_duration(row->cpu.ns).text : NULL);
		const uint64_t numbers[] = {row->cpu.error_ns, row->calls,   per_second(frame, row),
					    row->total_ns,     row->self_ns, row->p50_ns,
					    row->p99_ns,       row->max_ns,  row->all_calls};
		for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
			table_number(&table, numbers[i]);
		table_text(&table, row->name);
		table_text(&table, row->module);
		table_text(&table, demotion_name(row->demoted));
		table_number(&table, row->samples);
		table_number(&table, row->cpu.ns);
		table_number(&table, row->cpu.error_ns);
	}
	table_end(&table);
	if (view->format == OUTPUT_JSON)
		json_close(&json, '}');
	fflush(stdout);
}

// Takes over the text.
static void draw_line(int line, attr_t attributes, char *text)
{
	AUTO_FREE char *safe = escape_text(text, "");
	attrset(attributes);
	mvhline(line, 0, ' ' | attributes, COLS);
	mvinsstr(line, 0, safe);
	free(text);
}

static struct label cell(struct label (*label)(uint64_t), uint64_t number)
{
	return number == CELL_NULL ? (struct label){"-"} : label(number);
}

static struct label share(const struct top_frame *frame, uint64_t ns)
{
	struct label label = {"-"};
	if (ns != CELL_NULL)
		snprintf(label.text, sizeof(label.text), "%.1f%%", 100 * (double)ns / (double)MAX(frame->span_ns, 1));
	return label;
}

// The first column, which is there only with samples. `row` is NULL for its title.
static struct label cpu_cell(const struct top_frame *frame, const struct rate_row *row)
{
	struct label label = {""};
	double percent = 100 / (double)MAX(frame->span_ns, 1);
	if (frame->is_sampled && row)
		snprintf(label.text, sizeof(label.text), "%6.1f%% ±%4.1f", percent * (double)row->cpu.ns,
			 percent * (double)row->cpu.error_ns);
	else if (frame->is_sampled)
		snprintf(label.text, sizeof(label.text), "%13s", "Self CPU");
	return label;
}

static void draw_screen(const struct top_view *view, const struct top_frame *frame)
{
	static const char format[] = "%s%11s %7s %7s %8s %8s %8s  %s%s%s%s";
	struct winsize size;
	if (!ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) && size.ws_row && is_term_resized(size.ws_row, size.ws_col))
		resize_term(size.ws_row, size.ws_col);
	// A started command writes to the same terminal.
	clear();
	draw_line(0, A_BOLD,
		  must_format("%s: %s, %s, %s lost%s", view->title, label_duration(frame->time_ns).text,
			      label_things(frame->rows.count, "active function").text,
			      label_things(frame->lost_events, "event").text, view->paused ? " (paused)" : ""));
	draw_line(1, A_NORMAL,
		  must_format("By %s. Sort: %ss self, t total, c calls, 5 p50, 9 p99, m max, n name. p pause, q quit",
			      TOP_ORDERS[order_of(view, frame)], frame->is_sampled ? "u CPU, " : ""));
	draw_line(2, A_REVERSE,
		  must_format(format, cpu_cell(frame, NULL).text, "Calls/s", "Total", "Self", "p50", "p99", "Max",
			      "Function", "", "", ""));
	for (size_t i = 0; i < MIN(frame->rows.count, view->limit) && (int)i < LINES - HEADING_LINES; i++) {
		const struct rate_row *row = &frame->rows.items[i];
		draw_line(HEADING_LINES + (int)i, row->demoted && !frame->is_sampled ? A_DIM : A_NORMAL,
			  must_format(format, cpu_cell(frame, row).text, cell(label_count, per_second(frame, row)).text,
				      share(frame, row->total_ns).text, share(frame, row->self_ns).text,
				      cell(label_duration, row->p50_ns).text, cell(label_duration, row->p99_ns).text,
				      cell(label_duration, row->max_ns).text, row->name, row->demoted ? " [" : "",
				      row->demoted ? demotion_name(row->demoted) : "", row->demoted ? "]" : ""));
	}
	refresh();
}

void top_view_open(struct top_view *view)
{
	if (view->format != OUTPUT_TEXT || !isatty(STDOUT_FILENO))
		return;
	setlocale(LC_CTYPE, "");
	view->keys = fopen("/dev/tty", "re");
	view->screen = newterm(NULL, stdout, view->keys ? view->keys : stdin);
	if (!view->screen)
		return;
	cbreak();
	noecho();
	nodelay(stdscr, true);
	curs_set(0);
}

void top_view_close(struct top_view *view)
{
	if (view->screen) {
		endwin();
		delscreen(view->screen);
	}
	if (view->keys)
		fclose(view->keys);
	view->screen = view->keys = NULL;
}

void top_view_draw(struct top_view *view, struct top_frame *frame)
{
	enum top_order order = order_of(view, frame);
	if (frame->rows.count)
		qsort_r(frame->rows.items, frame->rows.count, sizeof(*frame->rows.items), compare_rows, &order);
	if (view->screen)
		draw_screen(view, frame);
	else
		print_table(view, frame);
}

bool top_view_take_keys(struct top_view *view, struct top_frame *frame)
{
	for (int key; view->screen && (key = getch()) != ERR;) {
		const char *order = key > 0 && key < CHAR_MAX ? strchr(ORDER_KEYS, key) : NULL;
		if (key == 'q')
			return false;
		view->order = order ? (int)(order - ORDER_KEYS) : view->order;
		view->paused ^= key == 'p' || key == ' ';
		top_view_draw(view, frame);
	}
	return true;
}
