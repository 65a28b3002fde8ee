#include "features/go/timeline.h"

#include "features/go/collector.h"

// The runtimes of a process collect at the same time, so each has lanes of its own.
static uint32_t runtime_track(struct scene *scene, uint32_t process, uint32_t runtime, enum lane lane)
{
	uint32_t number = process + runtime * (uint32_t)scene->trace->processes.count;
	return scene_track(scene, OWNER_PROCESS, number, process, lane);
}

static void add_span(struct scene *scene, enum span_kind kind, uint32_t track, const char *name, uint64_t start_ns,
		     uint64_t end_ns)
{
	struct span span = {
		.kind = kind,
		.track = track,
		.name = scene_text(scene, name),
		.start_ns = start_ns,
		.end_ns = end_ns,
	};
	scene_add(scene, span);
}

static void add_phases(struct scene *scene, const struct cycle *cycle)
{
	static const char *const names[] = {"sweep termination", "mark", "mark termination", "sweep"};
	const struct pause *pauses = cycle->pauses;
	const uint64_t edges_ns[] = {pauses[0].start_ns, pause_end_ns(&pauses[0]), pauses[1].start_ns,
				     pause_end_ns(&pauses[1]), cycle->swept_ns};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (edges_ns[i] == NOT_SEEN || edges_ns[i + 1] == NOT_SEEN)
			continue;
		uint32_t track = runtime_track(scene, cycle->process, cycle->runtime, LANE_RUNTIME);
		add_span(scene, SPAN_PHASE, track, names[i], edges_ns[i], edges_ns[i + 1]);
	}
}

static int compare_pause_starts(const void *a, const void *b)
{
	return COMPARE(((const struct pause *)a)->start_ns, ((const struct pause *)b)->start_ns);
}

static void add_pauses(struct scene *scene, const struct collector *collector)
{
	AUTO_VEC VEC(struct pause) pauses = {0};
	VEC_EACH(pause, &collector->other_pauses)
		VEC_PUSH(&pauses, *pause);
	VEC_EACH(cycle, &collector->cycles) {
		VEC_PUSH(&pauses, cycle->pauses[0]);
		VEC_PUSH(&pauses, cycle->pauses[1]);
	}
	VEC_SORT(&pauses, compare_pause_starts);
	VEC_EACH(pause, &pauses) {
		if (pause->start_ns == NOT_SEEN)
			continue;
		uint32_t track = runtime_track(scene, pause->process, task_runtime(pause->task_id), LANE_PAUSES);
		add_span(scene, SPAN_PAUSE, track, "world stopped", pause->start_ns, pause_end_ns(pause));
	}
}

// Its suspensions and scans share a track, so they are merged in order of time.
static void add_suspensions(struct scene *scene, const struct suspect *suspect)
{
	struct task task = {TASK_KIND_RUNTIME, suspect->who.id};
	if (!suspect->who.shown || !scene_identity(scene, suspect->who.process, task))
		return;
	uint32_t track = scene_task_track(scene, suspect->who.process, task, LANE_RUNTIME);
	size_t suspensions = 0;
	size_t scans = 0;
	while (suspensions < suspect->suspensions.count || scans < suspect->scans.count) {
		const struct suspension *suspension =
			suspensions < suspect->suspensions.count ? &suspect->suspensions.items[suspensions] : NULL;
		const struct stack_scan *scan = scans < suspect->scans.count ? &suspect->scans.items[scans] : NULL;
		if (scan && (!suspension || scan->start_ns < suspension->start_ns)) {
			add_span(scene, SPAN_SUSPENSION, track, "stack scan", scan->start_ns,
				 scan->start_ns + scan->ns);
			scans++;
		} else if (suspension) {
			add_span(scene, SPAN_SUSPENSION, track, "being suspended", suspension->start_ns,
				 suspension->start_ns + suspension->ns);
			suspensions++;
		}
	}
}

struct call_visitor *go_begin_spans(struct scene *scene)
{
	return scene->trace->has_tasks ? collector_init(NEW(struct collector), scene->trace) : NULL;
}

void go_end_spans(struct scene *scene, struct call_visitor *visitor)
{
	AUTO_FREE struct collector *collector = (struct collector *)visitor;
	VEC_EACH(cycle, &collector->cycles)
		add_phases(scene, cycle);
	add_pauses(scene, collector);
	VEC_EACH(suspect, &collector->suspects)
		add_suspensions(scene, suspect);
	collector_deinit(collector);
}
