// Whether a call is long enough is known only at its end, so its beginning is told then, or when the first call inside
// it is.
#include "present/scene_calls.h"

#include "model/instant.h"
#include "model/steps.h"
#include "present/escape.h"
#include "present/stacks.h"

// A call's tag is its track. A track holds one outermost call at a time, so one that finds it taken is a coroutine's.
ALWAYS_INLINE uint32_t enter(struct call_visitor *visitor, const struct call *call)
{
	if (LIKELY(call->depth))
		return call->tag;
	struct scene *scene = ((struct scene_calls *)visitor)->scene;
	uint32_t index = scene_track_of(scene, call->thread, call->task, LANE_CALLS);
	const struct track *own = &scene->tracks.items[index];
	if (own->taken || own->free_ns > call->time_ns)
		index = scene_task_track(scene, own->process, (struct task){TASK_KIND_COROUTINE, call->stack},
					 LANE_CALLS);
	scene->tracks.items[index].taken = true;
	return index;
}

// An estimate may have ended before the event that shows it.
static uint64_t start_of(const struct call *call)
{
	uint64_t latest_ns = call->time_ns - MIN(call->duration_ns, call->time_ns);
	if (call->outcome == OUTCOME_ESTIMATED && call->frame->start_ns)
		return MIN(call->frame->start_ns, latest_ns);
	return latest_ns;
}

static void tell_call(struct scene *scene, const struct call *call, struct span span)
{
	uint32_t place = (uint32_t)(call->frame - call->outermost);
	uint32_t begun = scene->tracks.items[span.track].begun;
	for (const struct open_call *outer = call->outermost + begun; outer < call->frame; outer++) {
		uint64_t before_ns = clock_to_ns(call->frame->start) - clock_to_ns(outer->start);
		if (outer->shown)
			scene_begin(scene, &(struct span){
						   .kind = outer->inherited ? SPAN_INHERITED : SPAN_CALL,
						   .track = span.track,
						   .name = outer->function,
						   .start_ns = span.start_ns - MIN(before_ns, span.start_ns),
					   });
	}
	if (place >= begun)
		scene_begin(scene, &span);
	scene_end(scene, &span);
	scene->tracks.items[span.track].begun = place;
	// Calls that the filters hide come and go unannounced.
	for (const struct open_call *outer = call->frame; outer > call->outermost && !outer[-1].shown; outer--)
		scene->tracks.items[span.track].begun--;
}

ALWAYS_INLINE void leave(struct call_visitor *visitor, const struct call *call)
{
	struct scene *scene = ((struct scene_calls *)visitor)->scene;
	struct track *track = &scene->tracks.items[call->tag];
	uint64_t start_ns = start_of(call);
	// Every field is assigned, for the reason in model/steps.h.
	struct span span;
	span.kind = call->inherited ? SPAN_INHERITED : SPAN_CALL;
	span.track = call->tag;
	span.name = call->function;
	span.start_ns = start_ns;
	span.end_ns = start_ns + call->duration_ns;
	span.call = call;
	span.stack = 0;
	span.waker = 0;
	span.woken_ns = 0;
	span.task_id = 0;
	if (!call->depth) {
		track->taken = false;
		track->free_ns = span.end_ns;
	}
	if (UNLIKELY(call->depth >= SCENE_MAX_DEPTH)) {
		scene->omitted.too_deep++;
	} else if (call->frame - call->outermost < track->begun || scene_keeps(scene, &span)) {
		tell_call(scene, call, span);
		visitor->done |= scene->sink->out && ferror_unlocked(scene->sink->out);
	}
}

static void run_ordinary(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
			 struct event_run *run)
{
	step_ordinary(walk, thread, chunk, run, enter, leave);
}

static void lose(struct call_visitor *visitor, uint32_t thread, uint64_t time_ns, uint64_t events)
{
	(void)events;
	struct scene *scene = ((struct scene_calls *)visitor)->scene;
	scene_add(scene, (struct span){
				 .kind = SPAN_NOTICE,
				 .track = scene_thread_track(scene, thread, LANE_EVENTS),
				 .name = scene_text(scene, "events lost"),
				 .start_ns = time_ns,
			 });
}

static void add_instant(struct call_visitor *visitor, const struct event_context *now)
{
	struct scene *scene = ((struct scene_calls *)visitor)->scene;
	struct instant instant;
	if (!instant_from_event(&instant, scene->trace, now))
		return;
	struct span span = {
		.kind = SPAN_INSTANT,
		.track = scene_track_of(scene, now->thread, now->task, LANE_EVENTS),
		.name = scene_text(scene, instant.name),
		.start_ns = now->time_ns,
		.call = &instant.call,
	};
	scene_add(scene, span);
}

static void add_sample(struct call_visitor *visitor, const struct cpu_sample *sample)
{
	enum {
		MOST_FRAMES = 12
	};
	struct scene *scene = ((struct scene_calls *)visitor)->scene;
	AUTO_FREE char *line = stack_line_of_sample(scene->trace, sample, MOST_FRAMES);
	AUTO_FREE char *stack = line ? escape_text(line, "") : NULL;
	uint64_t first_ns = MAX(scene->filter->from_ns, scene->trace->from_ns);
	struct span span = {
		.kind = SPAN_SAMPLE,
		.track = scene_thread_track(scene, sample->thread, LANE_SAMPLES),
		.name = sample->function == NO_INDEX ? scene_text(scene, "[weft]") : sample->function,
		.start_ns = MAX(sample->time_ns - MIN(sample->ns, sample->time_ns), first_ns),
		.end_ns = sample->time_ns,
		.stack = stack ? scene_text(scene, stack) + 1 : 0,
		.task_id = task_runtime_id(sample->task),
	};
	scene_add(scene, span);
}

static void finish(struct call_visitor *visitor, const struct walk_summary *summary)
{
	((struct scene_calls *)visitor)->scene->summary = *summary;
}

struct call_visitor *scene_calls_init(struct scene_calls *calls, struct scene *scene)
{
	calls->scene = scene;
	calls->visitor = (struct call_visitor){
		.enter = enter,
		.leave = leave,
		.lost = lose,
		.sample = add_sample,
		.on_event = instants_are_in(scene->trace) ? add_instant : NULL,
		.finish = finish,
		.run_ordinary = run_ordinary,
		.wants_payloads = true,
	};
	if (!scene->skips_calls)
		return &calls->visitor;
	calls->visitor.enter = NULL;
	calls->visitor.leave = NULL;
	calls->visitor.run_ordinary = NULL;
	bool has_others = trace_has_samples(scene->trace) || calls->visitor.on_event || scene->summary.lost_events;
	return has_others ? &calls->visitor : NULL;
}
