#include "present/scene_waits.h"

#include "present/identity.h"
#include "present/stacks.h"

enum named {
	NAMED_OBJECT,
	NAMED_STACK,
};

// A source numbers its objects and stacks alike in every play, so each is put into words only once.
static uint32_t name_of(struct scene *scene, const struct wait *wait, enum named what)
{
	uint32_t number = what == NAMED_OBJECT ? wait->object : wait->stack.top;
	uint64_t key = (uint64_t)wait->source->level << 33 | (uint64_t)what << 32 | number;
	uint32_t name = map_get(&scene->name_by_key, key);
	if (name != NO_INDEX)
		return name;
	AUTO_FREE char *text = what == NAMED_OBJECT ? wait->source->name_object(scene->trace, number)
						    : stack_line(scene->trace, wait->stack.frames, number);
	name = scene_text(scene, text);
	map_put(&scene->name_by_key, key, name);
	return name;
}

static struct span span_of(struct scene *scene, const struct wait *wait, enum span_kind kind, uint32_t track)
{
	struct span span = {
		.kind = kind,
		.track = track,
		.start_ns = wait->start_ns,
		.end_ns = wait->end_ns,
		.woken_ns = wait->waker.time_ns,
	};
	if (wait->cause == WAIT_CONTENDED)
		span.name = name_of(scene, wait, NAMED_OBJECT);
	else if (wait->reason && wait->cause != WAIT_IDLE)
		span.name = scene_text(scene, wait->reason);
	else
		span.name = scene_text(scene, wait_cause_name(wait->cause));
	if (wait->stack.top)
		span.stack = name_of(scene, wait, NAMED_STACK) + 1;
	return span;
}

static void add_kernel_wait(struct scene_waits *waits, const struct wait *wait)
{
	struct scene *scene = waits->scene;
	uint32_t waker = map_get(&waits->thread_by_tid, wait->waker.tid);
	map_put(&waits->thread_by_tid, scene->trace->threads.items[wait->thread].tid, wait->thread);
	struct span span = span_of(scene, wait, SPAN_OFF_CPU, scene_thread_track(scene, wait->thread, LANE_STATE));
	if (waker != NO_INDEX && waker != wait->thread)
		span.waker = scene_thread_track(scene, waker, LANE_STATE) + 1;
	scene_add(scene, span);
}

static bool is_shown(const struct scene *scene, uint32_t process, struct task task)
{
	const struct identity *who = scene_identity(scene, process, task);
	return who && who->shown;
}

static void add_runtime_wait(struct scene *scene, const struct wait *wait)
{
	if (!is_shown(scene, wait->process, wait->task))
		return;
	enum span_kind kind = wait->cause == WAIT_RUNNABLE ? SPAN_RUNNABLE : SPAN_BLOCKED;
	struct span span = span_of(scene, wait, kind, scene_task_track(scene, wait->process, wait->task, LANE_STATE));
	struct task waker = {TASK_KIND_RUNTIME, wait->waker.task_id};
	if (waker.id && is_shown(scene, wait->process, waker))
		span.waker = scene_task_track(scene, wait->process, waker, LANE_STATE) + 1;
	scene_add(scene, span);
}

static void add_program_wait(struct scene *scene, const struct wait *wait)
{
	// Waiting for work is no contention, and shows as time blocked or off the CPU.
	if (wait->cause == WAIT_IDLE)
		return;
	uint32_t track = scene_track_of(scene, wait->thread, wait->task, LANE_WAITS);
	scene_add(scene, span_of(scene, wait, SPAN_WAIT, track));
}

static bool hear_wait(struct wait_listener *listener, const struct wait *wait)
{
	struct scene_waits *waits = (struct scene_waits *)listener;
	if (wait->source->level == WAIT_LEVEL_KERNEL)
		add_kernel_wait(waits, wait);
	else if (wait->source->level == WAIT_LEVEL_RUNTIME)
		add_runtime_wait(waits->scene, wait);
	else
		add_program_wait(waits->scene, wait);
	return true;
}

// A run shows both on its task's track and on its thread's.
static void hear_run(struct wait_listener *listener, const struct task_run *run)
{
	struct scene *scene = ((struct scene_waits *)listener)->scene;
	const struct identity *who = scene_identity(scene, run->process, run->task);
	if (!who || !who->shown)
		return;
	struct span span = {
		.kind = SPAN_RUNNING,
		.track = scene_task_track(scene, run->process, run->task, LANE_STATE),
		.name = scene_text(scene, span_category(SPAN_RUNNING)),
		.start_ns = run->start_ns,
		.end_ns = run->end_ns,
	};
	scene_add(scene, span);
	if (run->thread == NO_INDEX)
		return;
	span.track = scene_thread_track(scene, run->thread, LANE_TASKS);
	span.name = scene_text(scene, identity_start(scene->trace, who));
	span.task_id = who->id;
	scene_add(scene, span);
}

void scene_waits_init(struct scene_waits *waits, struct scene *scene, struct pass *pass)
{
	*waits = (struct scene_waits){
		.listener = {.levels = ~0U, .hear = hear_wait, .hear_run = hear_run},
		.scene = scene,
	};
	for (uint32_t i = (uint32_t)scene->trace->threads.count; i-- > 0;)
		map_put(&waits->thread_by_tid, scene->trace->threads.items[i].tid, i);
	wait_feed_init(&waits->feed, pass, &waits->listener);
}

void scene_waits_deinit(struct scene_waits *waits)
{
	wait_feed_deinit(&waits->feed);
	map_deinit(&waits->thread_by_tid);
}
