#include "present/scene.h"

#include "base/units.h"
#include "model/cuts.h"
#include "present/identity.h"

void scene_init(struct scene *scene, struct trace *trace, struct filter *filter)
{
	*scene = (struct scene){.trace = trace, .filter = filter, .keeps_landmarks = true};
	// A track's title has labels that its goroutine may get only later.
	if (trace->has_tasks)
		lives_init(&scene->lives, trace, filter, NULL);
}

void scene_deinit(struct scene *scene)
{
	lives_deinit(&scene->lives);
	map_deinit(&scene->track_by_key);
	map_deinit(&scene->name_by_key);
	VEC_FREE(&scene->tracks);
	string_table_deinit(&scene->texts);
}

// A file goes to people who have not seen what weft said.
static void add_notice(struct scene *scene)
{
	AUTO_FREE char *text = must_format("weft left out what took under %s", label_duration(scene->min_ns).text);
	if (!scene->trace->processes.count)
		return;
	struct span span = {
		.kind = SPAN_NOTICE,
		.track = scene_track(scene, OWNER_PROCESS, 0, 0, LANE_EVENTS),
		.depth = 0,
		.name = scene_text(scene, text),
		.start_ns = scene->first_ns,
		.end_ns = scene->first_ns,
	};
	scene_begin(scene, &span);
	scene_end(scene, &span);
}

void scene_play(struct scene *scene, struct scene_sink *sink)
{
	bool raw = scene->filter->raw;
	scene->filter->raw = true;
	scene->sink = sink;
	sink->scene = scene;
	scene->omitted = (struct omissions){0};
	VEC_EACH(track, &scene->tracks)
		*track = (struct track){
			.owner = track->owner,
			.lane = track->lane,
			.number = track->number,
			.process = track->process,
			.parent = track->parent,
			.longest_ns = track->longest_ns,
		};
	if (scene->min_ns && sink->out)
		add_notice(scene);
	scene_play_calls(scene);
	scene_play_waits(scene);
	scene->filter->raw = raw;
	scene->sink = NULL;
}

uint32_t scene_text(struct scene *scene, const char *text)
{
	return (uint32_t)scene->trace->functions.count + string_table_add(&scene->texts, text);
}

const char *scene_name(struct scene *scene, uint32_t name)
{
	size_t functions = scene->trace->functions.count;
	return name < functions ? trace_function_name(scene->trace, name) : scene->texts.texts.items[name - functions];
}

uint32_t scene_track(struct scene *scene, enum owner owner, uint32_t number, uint32_t process, enum lane lane)
{
	uint64_t key = (uint64_t)number << 8 | owner << 4 | lane;
	uint32_t index = map_get(&scene->track_by_key, key);
	if (index != NO_INDEX)
		return index;
	uint32_t whole = owner == OWNER_PROCESS ? process : number;
	uint32_t parent = lane != LANE_CALLS       ? scene_track(scene, owner, whole, process, LANE_CALLS)
			  : owner != OWNER_PROCESS ? scene_track(scene, OWNER_PROCESS, process, process, LANE_CALLS)
						   : NO_INDEX;
	map_put(&scene->track_by_key, key, index = (uint32_t)scene->tracks.count);
	VEC_PUSH(&scene->tracks, (struct track){
					 .owner = owner,
					 .lane = lane,
					 .number = number,
					 .process = process,
					 .parent = parent,
				 });
	return index;
}

uint32_t scene_track_of(struct scene *scene, uint32_t thread, uint64_t task_id, enum lane lane)
{
	uint32_t process = scene->trace->threads.items[thread].process;
	uint32_t life = task_id ? map_get(&scene->lives.life_by_key, goroutine_key(process, task_id)) : NO_INDEX;
	return life == NO_INDEX ? scene_track(scene, OWNER_THREAD, thread, process, lane)
				: scene_track(scene, OWNER_GOROUTINE, life, process, lane);
}

char *scene_title(struct scene *scene, uint32_t index)
{
	static const char *const lanes[LANE_COUNT] = {NULL,        "State",         "Lock waits", "Goroutines",
						      "Collector", "World stopped", "Events"};
	const struct track *track = &scene->tracks.items[index];
	if (track->lane != LANE_CALLS)
		return must_strdup(track->lane == LANE_STATE && track->owner == OWNER_THREAD ? "Off CPU"
											     : lanes[track->lane]);
	switch (track->owner) {
	case OWNER_PROCESS:
		return must_strdup(scene->trace->processes.items[track->number].command);
	case OWNER_THREAD:
		return *scene->trace->threads.items[track->number].name
			       ? must_strdup(scene->trace->threads.items[track->number].name)
			       : trace_program_name(scene->trace, track->process);
	case OWNER_GOROUTINE:
		return identity_describe(scene->trace, &scene->lives.lives.items[track->number].who);
	default:
		return must_format("coroutine %u", track->number);
	}
}

const char *span_category(enum span_kind kind)
{
	static const char *const names[SPAN_KIND_COUNT] = {"call",       "inherited", "lock",    "off_cpu",
							   "running",    "runnable",  "blocked", "suspension",
							   "collection", "pause",     "probe",   "notice"};
	return names[kind];
}

static void note_values(const struct trace *trace, const struct call *call, enum parameter_role role,
			note_callback *note, void *context)
{
	struct trace_range parameters = trace_parameters_of(trace, role, call->function);
	for (uint32_t i = 0; i < parameters.count; i++) {
		char key[32];
		const char *name = trace->parameters.items[parameters.first + i].name;
		struct value value =
			value_at(trace, role == ROLE_RESULT ? call_results(call->values) : call_arguments(call->values),
				 parameters, i);
		snprintf(key, sizeof(key), role != ROLE_RESULT ? "arg%u" : i ? "result%u" : "result", i);
		note(context, *name ? name : key, &value);
	}
}

void scene_notes(struct scene *scene, const struct span *span, note_callback *note, void *context)
{
	const struct call *call = span->call;
	if (call && call->values) {
		note_values(scene->trace, call, span->kind == SPAN_PROBE ? ROLE_PROBE_ARGUMENT : ROLE_ARGUMENT, note,
			    context);
		if (span->kind != SPAN_PROBE && call->outcome <= OUTCOME_ESTIMATED)
			note_values(scene->trace, call, ROLE_RESULT, note, context);
	}
	if (call && call->outcome)
		note(context, "outcome", &(struct value){.name = outcome_name(call->outcome)});
	if (call && cut_has_call(scene->trace, call))
		note(context, "cut", &(struct value){.name = "it began before the snapshot"});
	uint64_t whole_ns = call ? cut_call_whole_ns(scene->trace, call) : UINT64_MAX;
	if (whole_ns != UINT64_MAX)
		note(context, "whole_ns", &(struct value){.type = VALUE_UNSIGNED, .number = whole_ns});
	if (span->stack)
		note(context, "stack", &(struct value){.name = scene_name(scene, span->stack - 1)});
	if (span->task_id)
		note(context, "goroutine", &(struct value){.type = VALUE_UNSIGNED, .number = span->task_id});
}

bool scene_keeps(struct scene *scene, const struct span *span)
{
	if (span->end_ns - span->start_ns >= scene->min_ns ||
	    (span->kind >= FIRST_LANDMARK && scene->keeps_landmarks) ||
	    (scene->sink->plead && scene->sink->plead(scene->sink, span)))
		return true;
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
