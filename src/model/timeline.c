#include "model/timeline.h"
#include "model/instant.h"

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
	STEP_INSTANT,
};

struct waiting {
	enum step step;
	const char *name; // of an instant
	struct call call; // for a loss, `events` is their number
	struct call_payloads payloads;
};

// A short call that spans the recorder's buffers is still in the trace, and an entry cannot tell that it is one.
struct timeline {
	struct call_visitor visitor, *inner;
	const struct trace *trace;
	instant_callback *on_instant;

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
		if (next->call.payloads)
			next->call.payloads = &next->payloads;
		if (next->step == STEP_LEAVE)
			inner->leave(inner, &next->call);
		else if (next->step == STEP_LOST)
			inner->lost(inner, next->call.thread, next->call.time_ns, next->call.events);
		else if (next->step == STEP_INSTANT)
			timeline->on_instant(inner, next->name, &next->call);
		else if (next->step != STEP_HIDDEN)
			inner->enter(inner, &next->call);
		VEC_FREE(&next->payloads.bytes);
	}
	timeline->visitor.done = inner->done;
	if (timeline->head <= timeline->queue.count / 2)
		return;
	VEC_REMOVE(&timeline->queue, 0, timeline->head);
	timeline->base += (uint32_t)timeline->head;
	timeline->head = 0;
}

static void enqueue(struct timeline *timeline, struct waiting waiting)
{
	const struct call_payloads *payloads = waiting.call.payloads;
	if (payloads) {
		waiting.payloads = *payloads;
		waiting.payloads.bytes = (byte_vec){0};
		bytes_append(&waiting.payloads.bytes, payloads->bytes.items, payloads->bytes.count);
	}
	VEC_PUSH(&timeline->queue, waiting);
	release(timeline);
}

static void add(struct timeline *timeline, enum step step, const struct call *call)
{
	enqueue(timeline, (struct waiting){.step = step, .call = *call});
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
	if (hidden && place + 1 == timeline->queue.count) {
		struct waiting *last = &VEC_POP(&timeline->queue);
		VEC_FREE(&last->payloads.bytes);
	}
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

static void on_event(struct call_visitor *visitor, const struct event_context *now)
{
	struct timeline *timeline = (struct timeline *)visitor;
	struct instant instant;
	if (instant_from_event(&instant, timeline->trace, now))
		enqueue(timeline, (struct waiting){.step = STEP_INSTANT, .name = instant.name, .call = instant.call});
}

struct walk_summary timeline_walk(struct trace *trace, struct filter *filter, struct call_visitor *visitor,
				  instant_callback *on_instant)
{
	bool has_instants = instants_are_in(trace);
	struct timeline timeline = {
		.visitor = {.enter = enter, .leave = leave, .lost = lose, .on_event = has_instants ? on_event : NULL},
		.inner = visitor,
		.trace = trace,
		.on_instant = on_instant,
	};
	bool needs_queue = trace->start.min_duration_ns || has_instants;
	struct call_visitor *outer = needs_queue ? &timeline.visitor : visitor;
	outer->in_time_order = true;
	outer->wants_payloads = true;
	struct walk_summary summary = calls_walk(trace, filter, outer);
	VEC_EACH(waiting, &timeline.queue)
		VEC_FREE(&waiting->payloads.bytes);
	VEC_FREE(&timeline.queue);
	return summary;
}
