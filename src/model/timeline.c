#include "model/timeline.h"
#include "features/values/hits.h"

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
	STEP_MARKER,
};

struct waiting {
	enum step step;
	struct call call; // for a loss, `events` is their number; for a static probe, `function` is that
	struct call_values values;
};

// A short call that spans the recorder's buffers is still in the trace, and an entry cannot tell that it is one.
struct timeline {
	struct call_visitor visitor, *inner;
	const struct trace *trace;
	marker_callback *marker;

	VEC(struct waiting) queue;
	size_t head;
	uint32_t base; // a call's tag is this plus its entry's place in the queue
};

static void release(struct timeline *timeline)
{
	struct call_visitor *inner = timeline->inner;
	for (; timeline->head < timeline->queue.count && !inner->done; timeline->head++) {
		struct waiting *next = &timeline->queue.items[timeline->head];
		if (next->step == STEP_UNDECIDED && timeline->queue.count - timeline->head < MOST_WAITING)
			break;
		next->call.values = next->call.values ? &next->values : NULL;
		if (next->step == STEP_LEAVE)
			inner->leave(inner, &next->call);
		else if (next->step == STEP_LOST)
			inner->lost(inner, next->call.thread, next->call.time_ns, next->call.events);
		else if (next->step == STEP_MARKER)
			timeline->marker(inner, &next->call);
		else if (next->step != STEP_HIDDEN)
			inner->enter(inner, &next->call);
		VEC_FREE(&next->values.bytes);
	}
	timeline->visitor.done = inner->done;
	if (timeline->head <= timeline->queue.count / 2)
		return;
	timeline->queue.count -= timeline->head;
	memmove(timeline->queue.items, timeline->queue.items + timeline->head, VEC_BYTES(&timeline->queue));
	timeline->base += (uint32_t)timeline->head;
	timeline->head = 0;
}

static void add(struct timeline *timeline, enum step step, const struct call *call)
{
	struct waiting waiting = {step, *call};
	if (call->values) {
		waiting.values = *call->values;
		waiting.values.bytes = (byte_vec){0};
		bytes_append(&waiting.values.bytes, call->values->bytes.items, call->values->bytes.count);
	}
	VEC_PUSH(&timeline->queue, waiting);
	release(timeline);
}

static uint32_t enter(struct call_visitor *visitor, const struct call *call)
{
	struct timeline *timeline = (struct timeline *)visitor;
	uint32_t tag = timeline->base + (uint32_t)timeline->queue.count;
	add(timeline, timeline->trace->start.min_duration_ns ? STEP_UNDECIDED : STEP_ENTER, call);
	return tag;
}

static void leave(struct call_visitor *visitor, const struct call *call)
{
	struct timeline *timeline = (struct timeline *)visitor;
	uint32_t place = call->tag - timeline->base;
	bool waits = place >= timeline->head && place < timeline->queue.count;
	bool hidden = waits && call->duration_ns < timeline->trace->start.min_duration_ns;
	if (waits)
		timeline->queue.items[place].step = hidden ? STEP_HIDDEN : STEP_ENTER;
	if (hidden && place + 1 == timeline->queue.count)
		free(VEC_POP(&timeline->queue).values.bytes.items);
	if (hidden)
		release(timeline);
	else
		add(timeline, STEP_LEAVE, call);
}

static void lose(struct call_visitor *visitor, uint32_t thread, uint64_t time_ns, uint64_t events)
{
	add((struct timeline *)visitor, STEP_LOST,
	    &(struct call){.thread = thread, .time_ns = time_ns, .events = events});
}

static void sight(struct call_visitor *visitor, const struct event_context *now)
{
	struct timeline *timeline = (struct timeline *)visitor;
	struct call_values values;
	struct call hit;
	if (markers_describe_hit(timeline->trace, now, &hit, &values))
		add(timeline, STEP_MARKER, &hit);
}

struct walk_summary timeline_walk(struct trace *trace, struct filter *filter, struct call_visitor *visitor,
				  marker_callback *marker)
{
	struct timeline timeline = {
		.visitor =
			{
				.enter = enter,
				.leave = leave,
				.lost = lose,
				.in_time_order = true,
				.wants_values = true,
				.sight = trace->markers.count ? sight : NULL,
			},
		.inner = visitor,
		.trace = trace,
		.marker = marker,
	};
	visitor->in_time_order = visitor->wants_values = true;
	bool direct = !trace->start.min_duration_ns && !trace->markers.count;
	struct walk_summary summary = calls_walk(trace, filter, direct ? visitor : &timeline.visitor);
	VEC_EACH(waiting, &timeline.queue)
		VEC_FREE(&waiting->values.bytes);
	VEC_FREE(&timeline.queue);
	return summary;
}
