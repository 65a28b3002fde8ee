#include "present/scene_play.h"

#include "base/units.h"
#include "present/hooks.h"
#include "present/scene_calls.h"
#include "present/scene_waits.h"

// A file goes to people who have not seen what weft said.
static void add_notice(struct scene *scene)
{
	AUTO_FREE char *text = must_format("weft left out what took under %s", label_duration(scene->min_ns).text);
	if (!scene->trace->processes.count)
		return;
	struct span span = {
		.kind = SPAN_NOTICE,
		.track = scene_track(scene, OWNER_PROCESS, 0, 0, LANE_EVENTS),
		.name = scene_text(scene, text),
		.start_ns = scene->first_ns,
		.end_ns = scene->first_ns,
	};
	scene_begin(scene, &span);
	scene_end(scene, &span);
}

// Each has an arrow from the one before, if that was elsewhere.
static void add_path_steps(struct scene *scene)
{
	struct span last = {.track = NO_INDEX};
	VEC_EACH(step, &scene->steps) {
		struct task task = task_on_thread(step->thread, step->task_id);
		if (step->thread == NO_INDEX && !scene_identity(scene, step->process, task))
			continue;
		struct span span = {
			.kind = SPAN_PATH,
			.track = step->thread == NO_INDEX ? scene_task_track(scene, step->process, task, LANE_PATH)
							  : scene_track_of(scene, step->thread, task, LANE_PATH),
			.name = step->name,
			.start_ns = step->start_ns,
			.end_ns = step->end_ns,
			.stack = step->stack,
			.woken_ns = last.end_ns,
		};
		span.waker = step->goes_on && last.track != span.track ? last.track + 1 : 0;
		scene_add(scene, span);
		last = span;
	}
}

static void rewind_tracks(struct scene *scene)
{
	VEC_EACH(track, &scene->tracks) {
		track->told = track->taken = false;
		track->begun = 0;
		track->told_ns = track->free_ns = 0;
	}
}

static void play_sources(struct scene *scene)
{
	struct pass pass = {.trace = scene->trace, .filter = scene->filter};
	struct scene_calls calls;
	AUTO(scene_waits_deinit) struct scene_waits waits;
	struct call_visitor *own[MAX_FEATURES] = {0};
	if (scene_calls_init(&calls, scene))
		pass_add(&pass, &calls.visitor);
	scene_waits_init(&waits, scene, &pass);
	FEATURES_WITH(i, present, begin_spans) {
		own[i] = FEATURES[i]->present->begin_spans(scene);
		if (own[i])
			pass_add(&pass, own[i]);
	}
	pass_run(&pass);
	FEATURES_WITH(i, present, end_spans) {
		if (own[i])
			FEATURES[i]->present->end_spans(scene, own[i]);
	}
}

void scene_play(struct scene *scene, struct scene_sink *sink)
{
	scene->sink = sink;
	sink->scene = scene;
	scene->omitted = (struct omissions){0};
	rewind_tracks(scene);
	if (scene->min_ns && sink->out)
		add_notice(scene);

	// Only with the probes' cost left in do different threads' spans line up.
	bool was_raw = scene->filter->raw;
	scene->filter->raw = true;
	play_sources(scene);
	add_path_steps(scene);
	scene->filter->raw = was_raw;
	scene->sink = NULL;
}
