#include "features/values/hits.h"

#include "model/stacks.h"

bool markers_describe_hit(const struct trace *trace, const struct event_context *now, struct call *hit,
			  struct call_values *values)
{
	const struct event *event = now->event;
	const struct open_call *top = now->stack->calls.count ? &VEC_LAST(&now->stack->calls) : NULL;
	if (event->kind != EVENT_STATIC_PROBE || event->detail >= trace->markers.count || !now->shown ||
	    !now->in_window || !now->in_place)
		return false;
	size_t size = cursor_left(&event->more);
	*values = (struct call_values){
		.bytes = {(uint8_t *)event->more.at, size},
		.arguments_size = (uint32_t)size,
		.argument_words = (uint8_t)event->value,
	};
	*hit = (struct call){
		.function = event->detail,
		.thread = now->thread,
		.stack = now->stack->id,
		.depth = top ? top->depth : 0,
		.time_ns = now->time_ns,
		.task_id = now->current ? now->current->id : 0,
		.values = values,
		.frame = top,
	};
	return true;
}
