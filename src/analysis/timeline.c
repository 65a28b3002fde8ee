#include "analysis/timeline.h"

enum {
	// Past so many, the oldest waiting call is shown, whatever it comes to.
	MOST_WAITING = 1 << 20
};

enum step {
	STEP_UNDECIDED,
	STEP_HIDDEN,
	STEP_ENTER,
	STEP_LEAVE,
	STEP_LOST,
};

struct waiting {
	enum step step;
	struct call call; // for a loss, `events` is their number
};

// A short call that spans the recorder's buffers is still in the trace, and an entry cannot tell that it is one.
struct timeline {
	struct call_visitor visitor, *inner;
	uint64_t min_duration_ns;
	VEC(struct waiting) queue;
	size_t head;
	uint32_t base; // a call's tag is this plus its entry's place in the queue
};

static void release(struct timeline *timeline)
{
	struct call_visitor *inner = timeline->inner;
	for (; timeline->head < timeline->queue.count && !inner->done; timeline->head++) {
		const struct waiting *next = &timeline->queue.items[timeline->head];
		if (next->step == STEP_UNDECIDED && timeline->queue.count - timeline->head < MOST_WAITING)
			break;
		if (next->step == STEP_LEAVE)
			inner->leave(inner, &next->call);
		else if (next->step == STEP_LOST)
			inner->lost(inner, next->call.thread, next->call.time_ns, next->call.events);
		else if (next->step != STEP_HIDDEN)
			inner->enter(inner, &next->call);
	}
	timeline->visitor.done = inner->done;
	if (timeline->head <= timeline->queue.count / 2)
		return;
	timeline->queue.count -= timeline->head;
	memmove(timeline->queue.items, timeline->queue.items + timeline->head, VEC_BYTES(&timeline->queue));
	timeline->base += (uint32_t)timeline->head;
	timeline->head = 0;
}

static uint32_t enter(struct call_visitor *visitor, const struct call *call)
{
	struct timeline *timeline = (struct timeline *)visitor;
	uint32_t tag = timeline->base + (uint32_t)timeline->queue.count;
	VEC_PUSH(&timeline->queue, (struct waiting){STEP_UNDECIDED, *call});
	release(timeline);
	return tag;
}

static void leave(struct call_visitor *visitor, const struct call *call)
{
	struct timeline *timeline = (struct timeline *)visitor;
	uint32_t place = call->tag - timeline->base;
	bool waits = place >= timeline->head && place < timeline->queue.count,
	     hidden = waits && call->duration_ns < timeline->min_duration_ns;
	if (waits)
		timeline->queue.items[place].step = hidden ? STEP_HIDDEN : STEP_ENTER;
	if (hidden && place + 1 == timeline->queue.count)
		timeline->queue.count--;
	if (!hidden)
		VEC_PUSH(&timeline->queue, (struct waiting){STEP_LEAVE, *call});
	release(timeline);
}

static void lose(struct call_visitor *visitor, uint32_t thread, uint64_t time_ns, uint64_t events)
{
	struct timeline *timeline = (struct timeline *)visitor;
	VEC_PUSH(&timeline->queue,
		 (struct waiting){STEP_LOST, {.thread = thread, .time_ns = time_ns, .events = events}});
	release(timeline);
}

struct walk_summary timeline_walk(struct trace *trace, struct filter *filter, struct call_visitor *visitor)
{
	struct timeline timeline = {{enter, leave, lose, true}, visitor, trace->start.min_duration_ns};
	visitor->in_time_order = true;
	struct walk_summary summary = calls_walk(trace, filter, timeline.min_duration_ns ? &timeline.visitor : visitor);
	VEC_FREE(&timeline.queue);
	return summary;
}
