#include "present/scene.h"

#include <assert.h>
#include <stdio.h>

#include "model/cuts.h"
#include "model/hooks.h"
#include "present/fields.h"
#include "present/identity.h"

void scene_init(struct scene *scene, struct pass *pass)
{
	*scene = (struct scene){.trace = pass->trace, .filter = pass->filter, .keeps_landmarks = true};
	// A track's title has labels that its task may get only later.
	if (scene->trace->has_tasks)
		pass_add(pass, lives_init(&scene->lives, scene->trace, scene->filter));
}

void scene_deinit(struct scene *scene)
{
	lives_deinit(&scene->lives);
	map_deinit(&scene->track_by_key);
	map_deinit(&scene->name_by_key);
	VEC_FREE(&scene->tracks);
	VEC_FREE(&scene->steps);
	string_table_deinit(&scene->texts);
}

uint32_t scene_text(struct scene *scene, const char *text)
{
	return (uint32_t)scene->trace->functions.count + string_table_add(&scene->texts, text);
}

const char *scene_name(struct scene *scene, uint32_t name)
{
	size_t functions = scene->trace->functions.count;
	if (name >= functions)
		return scene->texts.texts.items[name - functions];
	return trace_function_marked_name(scene->trace, name);
}

uint32_t scene_track(struct scene *scene, enum owner owner, uint32_t number, uint32_t process, enum lane lane)
{
	uint64_t key = (uint64_t)number << 8 | owner << 4 | lane;
	uint32_t index = map_get(&scene->track_by_key, key);
	if (index != NO_INDEX)
		return index;

	struct track track = {.owner = owner, .lane = lane, .number = number, .process = process, .parent = NO_INDEX};
	if (lane != LANE_CALLS && owner != OWNER_PROCESS)
		track.parent = scene_track(scene, owner, number, process, LANE_CALLS);
	else if (lane != LANE_CALLS || owner != OWNER_PROCESS)
		track.parent = scene_track(scene, OWNER_PROCESS, process, process, LANE_CALLS);
	index = (uint32_t)scene->tracks.count;
	map_put(&scene->track_by_key, key, index);
	VEC_PUSH(&scene->tracks, track);
	return index;
}

const struct identity *scene_identity(const struct scene *scene, uint32_t process, struct task task)
{
	uint32_t life = task.kind == TASK_KIND_RUNTIME ? lives_find(&scene->lives, process, task.id) : NO_INDEX;
	return life == NO_INDEX ? NULL : &scene->lives.lives.items[life].who;
}

uint32_t scene_task_track(struct scene *scene, uint32_t process, struct task task, enum lane lane)
{
	if (task.kind != TASK_KIND_RUNTIME) {
		enum owner owner = task.kind == TASK_KIND_THREAD ? OWNER_THREAD : OWNER_COROUTINE;
		return scene_track(scene, owner, (uint32_t)task.id, process, lane);
	}
	uint32_t life = lives_find(&scene->lives, process, task.id);
	assert(life != NO_INDEX);
	return scene_track(scene, OWNER_RUNTIME_TASK, life, process, lane);
}

uint32_t scene_thread_track(struct scene *scene, uint32_t thread, enum lane lane)
{
	return scene_track(scene, OWNER_THREAD, thread, trace_process_of(scene->trace, thread), lane);
}

uint32_t scene_track_of(struct scene *scene, uint32_t thread, struct task task, enum lane lane)
{
	uint32_t process = trace_process_of(scene->trace, thread);
	if (scene_identity(scene, process, task))
		return scene_task_track(scene, process, task, lane);
	return scene_thread_track(scene, thread, lane);
}

static const char *lane_title(const struct track *track)
{
	FEATURES_WITH(i, present, lane_titles[track->lane]) {
		return FEATURES[i]->present->lane_titles[track->lane];
	}
	if (track->lane == LANE_PATH)
		return "Critical path";
	if (track->lane == LANE_SAMPLES)
		return "Samples";
	if (track->lane == LANE_STATE)
		return track->owner == OWNER_THREAD ? "Off CPU" : "State";
	return track->lane == LANE_TASKS ? task_terms()->heading : "Events";
}

char *scene_title(struct scene *scene, uint32_t index)
{
	struct trace *trace = scene->trace;
	const struct track *track = &scene->tracks.items[index];
	if (track->lane != LANE_CALLS)
		return must_strdup(lane_title(track));
	switch (track->owner) {
	case OWNER_PROCESS:
		return must_strdup(trace->processes.items[track->number].command);
	case OWNER_THREAD: {
		const char *name = trace->threads.items[track->number].name;
		return *name ? must_strdup(name) : trace_program_name(trace, track->process);
	}
	case OWNER_RUNTIME_TASK:
		return identity_describe(trace, &scene->lives.lives.items[track->number].who);
	default:
		return must_format("coroutine %u", track->number);
	}
}

const char *span_category(enum span_kind kind)
{
	static const char *const names[SPAN_KIND_COUNT] = {
		[SPAN_CALL] = "call",       [SPAN_INHERITED] = "inherited", [SPAN_OFF_CPU] = "off_cpu",
		[SPAN_RUNNING] = "running", [SPAN_RUNNABLE] = "runnable",   [SPAN_BLOCKED] = "blocked",
		[SPAN_NOTICE] = "notice",   [SPAN_SAMPLE] = "sample",       [SPAN_PATH] = "path",
	};
	if (names[kind])
		return names[kind];
	FEATURES_WITH(i, present, span_categories[kind]) {
		return FEATURES[i]->present->span_categories[kind];
	}
	return "other";
}

static void note_fields(const struct trace *trace, const struct call *call, enum payload_role role, note_callback *note,
			void *context)
{
	struct fields fields = fields_of_call(trace, role, call);
	for (unsigned i = 0; i < fields.count; i++) {
		struct field field = fields_get(&fields, i);
		char key[32];
		if (role != PAYLOAD_OF_EXIT)
			snprintf(key, sizeof(key), "arg%u", i);
		else
			snprintf(key, sizeof(key), i ? "result%u" : "result", i);
		note(context, *field.name ? field.name : key, &field.datum);
	}
}

void scene_call_notes(const struct trace *trace, const struct call *call, bool is_instant, note_callback *note,
		      void *context)
{
	if (call->payloads) {
		note_fields(trace, call, is_instant ? PAYLOAD_OF_INSTANT : PAYLOAD_OF_ENTRY, note, context);
		if (!is_instant && call->outcome <= OUTCOME_ESTIMATED)
			note_fields(trace, call, PAYLOAD_OF_EXIT, note, context);
	}
	if (call->outcome != OUTCOME_RETURNED)
		note(context, "outcome", &(struct datum){.name = outcome_name(call->outcome)});
	if (cut_has_call(trace, call))
		note(context, "cut", &(struct datum){.name = "it began before the snapshot"});
	uint64_t whole_ns = cut_call_whole_ns(trace, call);
	if (whole_ns != UINT64_MAX)
		note(context, "whole_ns", &(struct datum){.type = DATUM_UNSIGNED, .number = whole_ns});
}

void scene_notes(struct scene *scene, const struct span *span, note_callback *note, void *context)
{
	if (span->call)
		scene_call_notes(scene->trace, span->call, span->kind == SPAN_INSTANT, note, context);
	if (span->stack)
		note(context, "stack", &(struct datum){.name = scene_name(scene, span->stack - 1)});
	if (span->task_id)
		note(context, task_terms()->noun, &(struct datum){.type = DATUM_UNSIGNED, .number = span->task_id});
}

bool scene_keeps(struct scene *scene, const struct span *span)
{
	bool is_long = span->end_ns - span->start_ns >= scene->min_ns;
	bool is_landmark = span->kind >= FIRST_LANDMARK && scene->keeps_landmarks;
	if (is_long || is_landmark)
		return true;
	if (scene->sink->too_short)
		scene->sink->too_short(scene->sink, span);
	scene->omitted.calls += span->kind == SPAN_CALL;
	scene->omitted.others += span->kind != SPAN_CALL;
	return false;
}

void scene_tell_track(struct scene *scene, uint32_t index)
{
	if (index == NO_INDEX || scene->tracks.items[index].told)
		return;
	scene->tracks.items[index].told = true;
	scene_tell_track(scene, scene->tracks.items[index].parent);
	if (scene->sink && scene->sink->track)
		scene->sink->track(scene->sink, index);
}

// Times from different threads, or from after a loss, can disagree a little. A viewer would then pair the wrong ends.
static uint64_t advance(struct scene *scene, uint32_t index, uint64_t time_ns)
{
	struct track *track = &scene->tracks.items[index];
	if (UNLIKELY(!track->told))
		scene_tell_track(scene, index);
	return track->told_ns = MAX(track->told_ns, time_ns);
}

void scene_begin(struct scene *scene, struct span *span)
{
	span->start_ns = advance(scene, span->track, span->start_ns);
	if (scene->sink->begin && span->kind < FIRST_INSTANT)
		scene->sink->begin(scene->sink, span);
}

void scene_end(struct scene *scene, struct span *span)
{
	span->end_ns = advance(scene, span->track, span->end_ns);
	if (span->waker)
		scene_tell_track(scene, span->waker - 1);
	scene->sink->end(scene->sink, span);
}

void scene_add(struct scene *scene, struct span span)
{
	span.end_ns = MAX(span.start_ns, span.end_ns);
	if (!scene_keeps(scene, &span))
		return;
	scene_begin(scene, &span);
	scene_end(scene, &span);
}
