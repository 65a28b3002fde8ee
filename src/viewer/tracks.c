#include "viewer/tracks.h"

// A thread's first stack is its own, and the others are coroutines. But a runtime has stacks of its own for each
// thread.
static uint32_t track_of_stack(struct scene *scene, const struct strand *strand, const bool *has_tasks,
			       bool *has_own_stack)
{
	uint32_t process = trace_process_of(scene->trace, strand->thread);
	struct task task = task_on_thread(strand->thread, strand->task_id);
	const struct identity *who = scene_identity(scene, process, task);
	if (who && !who->is_borrower)
		return scene_task_track(scene, process, task, LANE_CALLS);
	if (has_own_stack[strand->thread] && !has_tasks[process])
		return scene_task_track(scene, process, (struct task){TASK_KIND_COROUTINE, strand->stack}, LANE_CALLS);
	has_own_stack[strand->thread] = true;
	return scene_thread_track(scene, strand->thread, LANE_CALLS);
}

static void place_stacks(struct viewer *viewer, struct scene *scene, address_vec *work_ns)
{
	AUTO_VEC VEC(struct strand) strands = {0};
	STORE_GET_VEC(viewer->index.store, viewer->index.facts.strands, &strands);
	AUTO_FREE bool *has_own_stack = NEW_ARRAY(bool, scene->trace->threads.count);
	AUTO_FREE bool *has_tasks = NEW_ARRAY(bool, scene->trace->processes.count);
	VEC_EACH(life, &scene->lives.lives)
		has_tasks[life->who.process] = true;
	VEC_EACH(strand, &strands) {
		uint32_t track = track_of_stack(scene, strand, has_tasks, has_own_stack);
		VEC_PUSH(&viewer->strands, (struct placed_strand){strand->stack, track});
		VEC_EXTEND_TO(work_ns, scene->tracks.count);
		// A task's calls go on while it is parked.
		if (!strand->task_id)
			work_ns->items[track] += strand->outer_ns;
	}
	VEC_EXTEND_TO(work_ns, scene->tracks.count);
}

static void add_track(struct viewer *viewer, struct scene *scene, uint32_t number)
{
	const struct track *track = &scene->tracks.items[number];
	const struct trace *trace = scene->trace;
	AUTO_FREE char *title = scene_title(scene, number);
	struct viewer_track added = {
		.group = track->lane == LANE_CALLS ? number : track->parent,
		.process_group = track->parent == NO_INDEX ? number : viewer->tracks.items[track->parent].process_group,
		.title = viewer_add_text(viewer, title),
		.tid = track->owner == OWNER_THREAD ? trace->threads.items[track->number].tid
						    : trace->processes.items[track->process].pid,
		.owner = track->owner,
		.lane = track->lane,
	};
	VEC_PUSH(&viewer->tracks, added);
	if (track->lane != LANE_PATH)
		return;
	viewer->tracks.items[added.group].is_on_path = true;
	viewer->tracks.items[added.process_group].is_on_path = true;
}

struct standing {
	bool is_off_path; // its whole process
	uint32_t process_group, rank, group;
	uint64_t work_ns;
};

// Processes on a critical path come first. Within one, so do the tasks on it, then the threads, and the busiest of each
// kind.
static int compare_standings(const void *left, const void *right)
{
	const struct standing *a = left;
	const struct standing *b = right;
	if (a->is_off_path != b->is_off_path)
		return COMPARE(a->is_off_path, b->is_off_path);
	if (a->process_group != b->process_group)
		return COMPARE(a->process_group, b->process_group);
	if (a->rank != b->rank)
		return COMPARE(a->rank, b->rank);
	return a->work_ns != b->work_ns ? COMPARE(b->work_ns, a->work_ns) : COMPARE(a->group, b->group);
}

static void order_groups(struct viewer *viewer)
{
	AUTO_VEC VEC(struct standing) standings = {0};
	for (uint32_t i = 0; i < viewer->tracks.count; i++) {
		struct viewer_track *track = &viewer->tracks.items[i];
		if (track->group != i)
			continue;
		track->work_ns = (int64_t)track->work_ns < 0 ? 0 : track->work_ns;
		struct standing standing = {
			.is_off_path = !viewer->tracks.items[track->process_group].is_on_path,
			.process_group = track->process_group,
			.rank = track->owner == OWNER_PROCESS ? 0
				: track->is_on_path           ? 1
							      : 1 + track->owner,
			.group = i,
			.work_ns = track->work_ns,
		};
		VEC_PUSH(&standings, standing);
	}
	VEC_SORT(&standings, compare_standings);
	for (uint32_t i = 0; i < standings.count; i++)
		viewer->tracks.items[standings.items[i].group].place = i;
}

void tracks_list(struct viewer *viewer, struct scene *scene, address_vec *work_ns)
{
	VEC_EACH(text, &scene->texts.texts)
		viewer_add_text(viewer, *text);
	place_stacks(viewer, scene, work_ns);
	for (uint32_t i = 0; i < scene->tracks.count; i++) {
		add_track(viewer, scene, i);
		viewer->tracks.items[VEC_LAST(&viewer->tracks).group].work_ns += work_ns->items[i];
	}
	order_groups(viewer);
}
