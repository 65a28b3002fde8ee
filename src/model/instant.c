#include "model/instant.h"

#include "model/hooks.h"

bool instants_are_in(const struct trace *trace)
{
	FEATURES_WITH(i, model, has_instants) {
		if (FEATURES[i]->model->has_instants(trace))
			return true;
	}
	return false;
}

static const char *name_of(const struct trace *trace, const struct event *event)
{
	FEATURES_WITH(i, model, name_instant) {
		const char *name = FEATURES[i]->model->name_instant(trace, event);
		if (name)
			return name;
	}
	return NULL;
}

bool instant_from_event(struct instant *instant, const struct trace *trace, const struct event_context *now)
{
	const struct event *event = now->event;
	if (!now->shown || !now->in_window || !now->in_place)
		return false;
	instant->name = name_of(trace, event);
	if (!instant->name)
		return false;

	size_t size = cursor_left(&event->more);
	instant->payloads = (struct call_payloads){
		.bytes = {.items = (uint8_t *)event->more.at, .count = size},
		.entry_size = (uint32_t)size,
		.entry_words = (uint8_t)event->value,
	};
	const struct open_call *innermost = now->call_count ? &now->calls[now->call_count - 1] : NULL;
	instant->call = (struct call){
		.function = event->detail,
		.thread = now->thread,
		.stack = now->stack,
		.depth = innermost ? innermost->depth : 0,
		.time_ns = now->time_ns,
		.task = now->task,
		.payloads = &instant->payloads,
		.frame = innermost,
		.outermost = now->calls,
	};
	return true;
}
