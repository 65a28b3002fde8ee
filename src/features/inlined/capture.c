#include "features/inlined/capture.h"

#include "capture/transcript.h"
#include "features/inlined/plan.h"

struct inlined_numbers {
	struct map number_by_function;
};

static uint32_t number_function(struct sink *sink, const struct code_view *view,
				const struct inlined_function *function)
{
	struct map *numbers = &FEATURE_STATE(sink, FEATURE_INLINED, inlined_numbers)->number_by_function;
	uint32_t number = map_get(numbers, (uintptr_t)function);
	if (number != NO_INDEX)
		return number;
	char *symbol = function->symbol;
	number = dictionary_add_function(&sink->dictionary, view->module, function->holder,
					 FUNCTION_IS_INLINED | FUNCTION_IS_TRACED,
					 &(string_vec){.items = &symbol, .count = 1});
	if (function->file)
		trace_write_source(sink->writer, number, function->file, function->line);
	map_put(numbers, (uintptr_t)function, number);
	return number;
}

static bool translate(const struct transcriber *at, struct raw_point point, struct point_event *event)
{
	const struct code_view *view = point.count ? code_views_find(at->code, point.values[0]) : NULL;
	const struct inlined_plan *plan = view ? inlined_plan(view->table->plan) : NULL;
	if (!plan || point.argument >= plan->sites.count)
		return false;
	const struct inlined_site *site = &plan->sites.items[point.argument];
	uint32_t to_base = point.count >= 3 ? (uint32_t)(point.values[1] - point.values[2]) : 0;
	event->sp = point.sp + at->thread->sp_shift + to_base + (uint32_t)site->distance;
	// This is the ending that every reader marks as an estimate.
	event->kind = EVENT_TAIL_BLIND;
	if (point.id == POINT_COPY_BEGINS) {
		event->kind = EVENT_ENTER;
		event->detail = number_function(at->sink, view, &plan->functions.items[site->function]);
	}
	return true;
}

static bool moves_stack(uint32_t point_id)
{
	(void)point_id;
	return true;
}

static void deinit_sink(void *state)
{
	map_deinit(&((struct inlined_numbers *)state)->number_by_function);
}

const struct capture_hooks inlined_capture_hooks = {
	.translate = translate,
	.moves_stack = moves_stack,
	.deinit_sink = deinit_sink,
};
