#include "analysis/live.h"

#include "analysis/stacks.h"

struct live_walk {
	struct walk walk;
	struct filter filter;
};

struct live_walk *live_walk_create(struct trace *outline, struct call_visitor *visitor)
{
	struct live_walk *live = NEW(struct live_walk);
	live->filter = FILTER_EVERYTHING;
	walk_init(&live->walk, outline, &live->filter, visitor);
	return live;
}

void live_walk_destroy(struct live_walk *live)
{
	if (!live)
		return;
	walk_grow(&live->walk);
	walk_discard(&live->walk);
	free(live);
}

void live_walk_chunk(struct live_walk *live, struct event_chunk *chunk)
{
	walk_grow(&live->walk);
	walk_chunk(&live->walk, chunk);
}

void live_walk_event(struct live_walk *live, uint32_t thread, const struct event *event)
{
	walk_grow(&live->walk);
	frames_handle(&live->walk, &live->walk.threads[thread], event);
}

void live_walk_meet(struct live_walk *live, const struct trace_goroutine *known)
{
	walk_grow(&live->walk);
	scheduler_meet(&live->walk, known);
}

void live_walk_save(struct live_walk *live, byte_vec *checkpoint)
{
	checkpoint_save(&live->walk, checkpoint);
}
