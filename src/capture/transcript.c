#include "capture/transcript.h"

void transcript_deinit(struct thread_transcript *thread)
{
	VEC_FREE(&thread->bytes);
	FREE_FEATURE_STATES(thread, deinit_thread);
}

struct run_start transcript_begin_run(const struct transcriber *at)
{
	encoder_begin_run(&at->sink->encoder);
	return (struct run_start){.time_ns = at->thread->time_ns, .sp = at->thread->sp};
}

void transcript_end_run(const struct transcriber *at, struct run_start start)
{
	struct encoder *encoder = &at->sink->encoder;
	uint64_t events = encoder->count - encoder->run_start;
	at->thread->events += events;
	at->sink->tallies.events += events;
	encoder_end_run(encoder, at->thread->thread, start.time_ns, start.sp);
}

static struct shape shape_of(const struct thread_transcript *thread, const struct point_event *event)
{
	return (struct shape){.kind = event->kind, .detail = event->detail, .sp_change = event->sp - thread->sp};
}

static struct cursor more_of(const struct point_event *event)
{
	return event->more ? cursor_over(event->more->items, event->more->count) : (struct cursor){0};
}

void transcript_add(const struct transcriber *at, const struct point_event *event, uint64_t time_ns)
{
	struct shape shape = shape_of(at->thread, event);
	uint64_t delta_ns = transcript_advance(at->thread, event->sp, time_ns);
	encoder_add_event(&at->sink->encoder, shape, delta_ns, event->value, more_of(event));
	if (event->kind == EVENT_COUNT)
		at->sink->tallies.calls += event->value;
}

void transcript_add_call(const struct transcriber *at, uint32_t word, const struct point_event *event, uint64_t time_ns)
{
	struct encoder *encoder = &at->sink->encoder;
	struct shape shape = shape_of(at->thread, event);
	bool has_payload = event->kind >= FIRST_EVENT_WITH_VALUE;
	uint64_t key = transcript_key(word + (has_payload ? PAYLOAD_KEY : 0), shape.sp_change);
	uint32_t symbol = encoder_find(encoder, key);
	if (symbol == NO_INDEX)
		symbol = encoder_define(encoder, key, shape);
	encoder_add(encoder, symbol, transcript_advance(at->thread, event->sp, time_ns));
	if (has_payload)
		encoder_add_more(encoder, event->value, more_of(event));
	at->sink->tallies.calls += WORD_KIND(word) == WORD_ENTER;
}

void transcript_add_alone(const struct transcriber *at, const struct point_event *event, uint64_t time_ns)
{
	struct run_start start = transcript_begin_run(at);
	transcript_add(at, event, time_ns);
	transcript_end_run(at, start);
}

void transcript_track(struct thread_transcript *thread, struct tracker *tracker, const struct point_event *event,
		      uint64_t time_ns)
{
	thread->kept_ns = MAX(thread->kept_ns, time_ns);
	tracker_keep(tracker, thread->thread, event, thread->kept_ns);
}
