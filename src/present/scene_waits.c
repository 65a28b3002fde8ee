// A scene's goroutine states, collections, waits for locks and time off the CPU.
#include "features/go/collector.h"
#include "features/locks/contention.h"
#include "features/sched/sleeps.h"
#include "present/identity.h"
#include "present/scene.h"
#include "present/stacks.h"

enum named {
	NAMED_LOCK,
	NAMED_STACK,
};

struct listener {
	union {
		struct spell_listener spells;
		struct wait_listener waits;
		struct sleep_listener sleeps;
	};
	struct scene *scene;
	struct map thread_by_tid; // the one that has run last
};

static uint32_t name_of(struct scene *scene, enum named what, const struct trace_frame *frames, uint32_t number)
{
	uint64_t key = (uint64_t)what << 32 | number;
	uint32_t name = map_get(&scene->name_by_key, key);
	if (name == NO_INDEX) {
		AUTO_FREE char *text =
			what == NAMED_LOCK ? lock_name(scene->trace, number) : stack_line(scene->trace, frames, number);
		map_put(&scene->name_by_key, key, name = scene_text(scene, text));
	}
	return name;
}

static uint32_t stack_name(struct scene *scene, const struct trace_frame *frames, uint32_t stack)
{
	return stack ? name_of(scene, NAMED_STACK, frames, stack) + 1 : 0;
}

static void hear_spell(struct spell_listener *listener, const struct spell *spell, const struct life *life,
		       const struct event_context *end)
{
	struct scene *scene = ((struct listener *)listener)->scene;
	const struct life *lives = scene->lives.lives.items;
	const struct identity *who = &lives[spell->life].who;
	if (!who->shown)
		return;
	enum span_kind kind = spell->state == TASK_RUNNING    ? SPAN_RUNNING
			      : spell->state == TASK_RUNNABLE ? SPAN_RUNNABLE
							      : SPAN_BLOCKED;
	struct span span = {
		.kind = kind,
		.track = scene_track(scene, OWNER_GOROUTINE, spell->life, who->process, LANE_STATE),
		.depth = 0,
		.name = scene_text(scene, kind == SPAN_BLOCKED ? wait_cause_name(scene->trace, spell->wait.cause)
							       : span_category(kind)),
		.start_ns = spell->start_ns,
		.end_ns = end->time_ns,
		.woken_ns = end->time_ns,
	};
	if (spell->wait.waker != NO_INDEX && lives[spell->wait.waker].who.shown)
		span.waker = scene_track(scene, OWNER_GOROUTINE, spell->wait.waker, who->process, LANE_STATE) + 1;
	scene_add(scene, span);
	if (kind == SPAN_RUNNING && life->thread == end->thread && end->thread_matches)
		scene_add(scene, (struct span){
					 .kind = kind,
					 .track = scene_track_of(scene, life->thread, 0, LANE_GOROUTINES),
					 .depth = 0,
					 .name = scene_text(scene, identity_start(scene->trace, who)),
					 .start_ns = spell->start_ns,
					 .end_ns = end->time_ns,
					 .task_id = who->id,
				 });
}

// The runtimes of a process collect at the same time, so each has lanes of its own.
static void add_phase(struct scene *scene, uint32_t process, uint32_t runtime, enum lane lane, const char *name,
		      uint64_t start_ns, uint64_t end_ns)
{
	uint32_t number = process + runtime * (uint32_t)scene->trace->processes.count;
	if (start_ns != NOT_SEEN && end_ns != NOT_SEEN)
		scene_add(scene, (struct span){
					 .kind = lane == LANE_PAUSES ? SPAN_PAUSE : SPAN_COLLECTION,
					 .track = scene_track(scene, OWNER_PROCESS, number, process, lane),
					 .depth = 0,
					 .name = scene_text(scene, name),
					 .start_ns = start_ns,
					 .end_ns = end_ns,
				 });
}

static void add_suspensions(struct scene *scene, const struct suspect *suspect)
{
	uint32_t life = map_get(&scene->lives.life_by_key, goroutine_key(suspect->who.process, suspect->who.id));
	if (life == NO_INDEX || !suspect->who.shown)
		return;
	uint32_t track = scene_track(scene, OWNER_GOROUTINE, life, suspect->who.process, LANE_COLLECTOR);
	for (size_t i = 0, j = 0; i < suspect->suspensions.count || j < suspect->scans.count;) {
		bool scans = i == suspect->suspensions.count ||
			     (j < suspect->scans.count &&
			      suspect->scans.items[j].start_ns < suspect->suspensions.items[i].start_ns);
		uint64_t start_ns = scans ? suspect->scans.items[j].start_ns : suspect->suspensions.items[i].start_ns;
		uint64_t ns = scans ? suspect->scans.items[j++].ns : suspect->suspensions.items[i++].ns;
		scene_add(scene, (struct span){
					 .kind = SPAN_SUSPENSION,
					 .track = track,
					 .depth = 0,
					 .name = scene_text(scene, scans ? "stack scan" : "being suspended"),
					 .start_ns = start_ns,
					 .end_ns = start_ns + ns,
				 });
	}
}

static int compare_pause_starts(const void *a, const void *b)
{
	return COMPARE(((const struct pause *)a)->start_ns, ((const struct pause *)b)->start_ns);
}

static void play_collections(struct scene *scene)
{
	AUTO(collector_deinit) struct collector collector;
	collector_init(&collector, scene->trace, scene->filter);
	VEC_EACH(cycle, &collector.cycles) {
		const struct pause *pauses = cycle->pauses;
		add_phase(scene, cycle->process, cycle->runtime, LANE_COLLECTOR, "sweep termination",
			  pauses[0].start_ns, pause_end_ns(&pauses[0]));
		add_phase(scene, cycle->process, cycle->runtime, LANE_COLLECTOR, "mark", pause_end_ns(&pauses[0]),
			  pauses[1].start_ns);
		add_phase(scene, cycle->process, cycle->runtime, LANE_COLLECTOR, "mark termination", pauses[1].start_ns,
			  pause_end_ns(&pauses[1]));
		add_phase(scene, cycle->process, cycle->runtime, LANE_COLLECTOR, "sweep", pause_end_ns(&pauses[1]),
			  cycle->swept_ns);
		VEC_PUSH(&collector.other_pauses, pauses[0]);
		VEC_PUSH(&collector.other_pauses, pauses[1]);
	}
	VEC_SORT(&collector.other_pauses, compare_pause_starts);
	VEC_EACH(pause, &collector.other_pauses)
		add_phase(scene, pause->process, task_runtime(pause->task_id), LANE_PAUSES, "world stopped",
			  pause->start_ns, pause_end_ns(pause));
	VEC_EACH(suspect, &collector.suspects)
		add_suspensions(scene, suspect);
}

static bool hear_wait(struct wait_listener *listener, const struct lock_wait *wait)
{
	struct scene *scene = ((struct listener *)listener)->scene;
	const struct trace *trace = scene->trace;
	// The others are not contention, and show as time blocked or off the CPU.
	if (trace->locks.items[wait->lock - 1].kind < FIRST_IDLE_LOCK)
		scene_add(scene, (struct span){
					 .kind = SPAN_LOCK,
					 .track = scene_track_of(scene, wait->thread, wait->task_id, LANE_LOCKS),
					 .depth = 0,
					 .name = name_of(scene, NAMED_LOCK, NULL, wait->lock - 1),
					 .start_ns = wait->start_ns,
					 .end_ns = wait->end_ns,
					 .stack = stack_name(scene, trace->frames.items, wait->stack),
				 });
	return true;
}

static bool hear_sleep(struct sleep_listener *base, const struct sleeps *sleeps, const struct event_context *end,
		       const struct sleep_row *sleep)
{
	struct listener *listener = (struct listener *)base;
	struct scene *scene = listener->scene;
	const struct sleep_key *key = &sleep->key;
	uint32_t waker = map_get(&listener->thread_by_tid, key->waker_tid);
	uint32_t name = key->cause == CAUSE_LOCK
				? name_of(scene, NAMED_LOCK, NULL, key->lock)
				: scene_text(scene, key->cause == CAUSE_SYSCALL && key->call != NO_INDEX
							    ? scene->trace->texts.items[key->call]
							    : sleep_cause_name(key->cause));
	map_put(&listener->thread_by_tid, scene->trace->threads.items[end->thread].tid, end->thread);
	struct span span = {
		.kind = SPAN_OFF_CPU,
		.track = scene_track_of(scene, end->thread, 0, LANE_STATE),
		.depth = 0,
		.name = name,
		.start_ns = end->time_ns - MIN(sleep->ns, end->time_ns),
		.end_ns = end->time_ns,
		.stack = stack_name(scene, sleeps->frames.items, key->stack),
		.woken_ns = sleep->woken_ns,
	};
	if (waker != NO_INDEX && waker != end->thread)
		span.waker = scene_track_of(scene, waker, 0, LANE_STATE) + 1;
	scene_add(scene, span);
	return true;
}

static void play_sleeps(struct scene *scene)
{
	struct listener listener = {.sleeps = {hear_sleep}, scene};
	AUTO(sleeps_deinit) struct sleeps sleeps;
	for (uint32_t i = (uint32_t)scene->trace->threads.count; i-- > 0;)
		map_put(&listener.thread_by_tid, scene->trace->threads.items[i].tid, i);
	sleeps_init(&sleeps, scene->trace, scene->filter, &listener.sleeps);
	map_deinit(&listener.thread_by_tid);
}

void scene_play_waits(struct scene *scene)
{
	if (scene->trace->has_tasks) {
		AUTO(lives_deinit) struct lives lives;
		lives_init(&lives, scene->trace, scene->filter,
			   &(struct listener){.spells = {hear_spell}, scene}.spells);
		play_collections(scene);
	}
	if (scene->trace->start.features & RECORDED_LOCKS) {
		AUTO(locks_deinit) struct locks locks;
		locks_init(&locks, scene->trace, scene->filter, &(struct listener){.waits = {hear_wait}, scene}.waits);
	}
	if (scene->trace->start.features & RECORDED_SCHED)
		play_sleeps(scene);
}
