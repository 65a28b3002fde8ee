#include "features/why/timeline.h"

#include "cli/absence.h"
#include "cli/reading.h"
#include "features/table.h"
#include "features/why/results.h"
#include "present/scene.h"
#include "present/stacks.h"

enum {
	MOST_PATHS = 5,
	// A path with more is drawn without its shortest.
	MOST_STEPS = 2000,
};

// An actor has one lane for paths.
static void drop_overlapping(struct inquiry *inquiry)
{
	size_t kept = 0;
	VEC_EACH(explained, &inquiry->calls) {
		bool is_free = true;
		for (size_t i = 0; i < kept; i++)
			is_free &= !found_calls_overlap(&inquiry->calls.items[i].call, &explained->call);
		if (is_free)
			inquiry->calls.items[kept++] = *explained;
		else
			VEC_FREE(&explained->causes);
	}
	inquiry->calls.count = kept;
}

static void add_steps(struct scene *scene, const struct inquiry *inquiry, const struct explanation *explained)
{
	const struct history *history = &inquiry->history;
	bool is_long = explained->path.end - explained->path.first > MOST_STEPS;
	uint64_t least_ns = is_long ? explained->call.duration_ns / MOST_STEPS : 0;
	bool goes_on = false;
	for (size_t i = explained->path.first; i < explained->path.end; i++) {
		const struct piece *piece = &inquiry->paths.pieces.items[i];
		const struct actor *actor = &history->actors.items[piece->actor];
		if (piece->end_ns - piece->start_ns < least_ns)
			continue;
		AUTO_FREE char *line = stack_line(inquiry->trace, history->stacks.frames.items, piece->stack);
		VEC_PUSH(&scene->steps, (struct path_step){
						.process = actor->process,
						.thread = history_thread_at(history, piece->actor, piece->start_ns),
						.task_id = actor->task_id,
						.start_ns = piece->start_ns,
						.end_ns = piece->end_ns,
						.name = scene_text(scene, state_name(piece->state)),
						.stack = piece->stack ? scene_text(scene, line) + 1 : 0,
						.goes_on = goes_on,
					});
		goes_on = true;
	}
}

static int compare_steps(const void *a, const void *b)
{
	return COMPARE(((const struct path_step *)a)->start_ns, ((const struct path_step *)b)->start_ns);
}

struct error *timeline_mark_paths(struct reading *reading, const struct path_wish *wish, struct scene *scene,
				  struct json *page)
{
	bool is_asked = wish->call_id || wish->glob;
	if (!is_asked && !(reading->trace->start.features & RECORDED_CHANNELS))
		return NULL;
	AUTO(patterns_deinit) pattern_vec functions = {0};
	struct question question = {.most = MOST_PATHS};
	if (wish->call_id) {
		question_set_id(&question, wish->command, wish->call_id);
	} else if (wish->glob) {
		patterns_add(&functions, wish->glob);
		question.functions = &functions;
	}
	AUTO(inquiry_deinit) struct inquiry inquiry;
	struct error *error = inquiry_init(&inquiry, reading->trace, &reading->filter, &question);
	if (error && is_asked)
		return error;
	if (error_discard(error)) {
		say("the timeline has no critical paths; 'weft why' gives the reason");
		return NULL;
	}
	AUTO_FREE char *absence =
		functions.count ? absence_explain(reading->trace, functions.items, "--why", false) : NULL;
	if (absence && !inquiry.calls.count)
		return error_create("%s", absence);

	drop_overlapping(&inquiry);
	VEC_EACH(explained, &inquiry.calls)
		add_steps(scene, &inquiry, explained);
	VEC_SORT(&scene->steps, compare_steps);
	if (page) {
		json_open(page, "why", '{');
		results_calls_json(page, &inquiry, false);
		json_close(page, '}');
	}
	return NULL;
}

struct error *timeline_explain_call(struct reading *reading, int64_t id, struct json *json)
{
	AUTO(inquiry_deinit) struct inquiry inquiry;
	TRY(inquiry_init(&inquiry, reading->trace, &reading->filter,
			 &(struct question){.has_id = true, .id = id, .most = 1}));
	results_calls_json(json, &inquiry, true);
	return NULL;
}
