#include "query/waits.h"

#include <assert.h>
#include <string.h>

#include "present/stacks.h"

struct listener {
	struct wait_listener waits;
	struct scan *scan;
};

// A row's extra bytes are its stack, as text.
static bool add_row(struct wait_listener *listener, const struct wait *wait)
{
	struct scan *scan = ((struct listener *)listener)->scan;
	assert(wait->thread != NO_INDEX);
	bool wants_stack = scan_uses(scan, WAIT_COLUMN_STACK) && scan_wants(scan, wait->thread, wait->start_ns);
	AUTO_FREE char *line = NULL;
	if (wants_stack && wait->stack.top)
		line = stack_line(scan->trace, wait->stack.frames, wait->stack.top);
	struct wait_row row = {.wait = *wait};
	return scan_add(scan, &row, cursor_over(line, line ? strlen(line) + 1 : 0), wait->thread, wait->start_ns);
}

void waits_produce(struct scan *scan, const struct wait_source *source)
{
	struct listener listener = {.waits = {.hear = add_row}, .scan = scan};
	struct call_visitor *visitor = source->create(scan->trace, scan->filter, &listener.waits);
	scan_note_walk(scan, calls_walk(scan->trace, scan->filter, visitor));
	source->destroy(visitor);
}

void waits_cell(const struct scan *scan, const struct wait *wait, struct cursor extra, enum wait_column column,
		sqlite3_context *result)
{
	switch (column) {
	case WAIT_COLUMN_PID:
		return cell_number(result, trace_pid_of(scan->trace, wait->thread));
	case WAIT_COLUMN_TID:
		return cell_number(result, scan->trace->threads.items[wait->thread].tid);
	case WAIT_COLUMN_TASK:
		return cell_task(result, wait->task);
	case WAIT_COLUMN_START:
		return cell_number(result, wait->start_ns);
	case WAIT_COLUMN_DURATION:
		return cell_number(result, wait->duration_ns);
	case WAIT_COLUMN_STACK:
		return cell_new_text(result, cursor_left(&extra) ? must_strdup(cursor_string(&extra)) : NULL);
	default:
		assert(column == WAIT_COLUMN_OBJECT);
		if (wait->object != NO_INDEX)
			cell_new_text(result, wait->source->name_object(scan->trace, wait->object));
	}
}
