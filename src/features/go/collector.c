#include "features/go/collector.h"

#include "code/go/names.h"
#include "features/go/format.h"

enum {
	MAX_OBSTACLES = 1024
};

struct world {
	uint32_t cycle; // plus one
	struct pause pause;
	bool paused, marked;
	uint64_t starter_id; // the goroutine that has begun a cycle, and is about to stop the world for it
};

// A worker's suspension of a goroutine, or its scan of one's stack.
struct job {
	uint32_t suspect; // plus one
	uint64_t start_ns, start_clock, count;
};

struct worker {
	struct job suspending, scanning;
};

// The collector takes each of its steps on behalf of some goroutine.
static uint32_t runtime_of(const struct event_context *now)
{
	return now->current ? task_runtime(now->current->id) : 0;
}

static struct world *world_of(struct collector *collector, const struct event_context *now)
{
	return &collector->worlds[(size_t)now->process * MAX_RUNTIMES + runtime_of(now)];
}

static struct suspect *find_suspect(struct collector *collector, const struct runtime_task *goroutine, bool add)
{
	uint64_t key = runtime_task_key(goroutine->process, goroutine->id);
	uint32_t index = map_get(&collector->suspect_by_key, key);
	if (index == NO_INDEX && !add)
		return NULL;
	if (index == NO_INDEX) {
		index = (uint32_t)collector->suspects.count;
		map_put(&collector->suspect_by_key, key, index);
		VEC_PUSH(&collector->suspects, (struct suspect){.assist_start_ns = NOT_SEEN, .sampled_ns = NOT_SEEN});
	}
	identity_update(&collector->suspects.items[index].who, goroutine);
	return &collector->suspects.items[index];
}

static struct cycle *begin_cycle(struct collector *collector, const struct event_context *now, uint64_t start_ns)
{
	struct cycle cycle = {
		.process = now->process,
		.runtime = runtime_of(now),
		.start_ns = now->in_window ? start_ns : NOT_SEEN,
		.swept_ns = NOT_SEEN,
		.pauses = {{NOT_SEEN}, {NOT_SEEN}},
		.number = collector->cycles.count + 1,
		.in_window = now->in_window,
	};
	VEC_PUSH(&collector->cycles, cycle);
	world_of(collector, now)->cycle = (uint32_t)collector->cycles.count;
	return &VEC_LAST(&collector->cycles);
}

// The recording may have begun in the middle of one.
static struct cycle *marking_cycle(struct collector *collector, const struct event_context *now)
{
	uint32_t number = world_of(collector, now)->cycle;
	struct cycle *cycle = number ? &collector->cycles.items[number - 1] : begin_cycle(collector, now, NOT_SEEN);
	cycle->in_window |= now->in_window;
	return cycle;
}

static void end_pause(struct collector *collector, const struct event_context *now)
{
	struct world *world = world_of(collector, now);
	struct pause pause = world->pause;
	pause.duration_ns = now->time_ns - MIN(pause.start_ns, now->time_ns);
	if (!now->in_window)
		pause.start_ns = NOT_SEEN;
	if (pause.start_ns == NOT_SEEN)
		pause.duration_ns = pause.stopping_ns = 0;
	if (world->marked)
		marking_cycle(collector, now)->pauses[1] = pause;
	else if (world->starter_id && world->starter_id == pause.task_id)
		marking_cycle(collector, now)->pauses[0] = pause;
	else if (pause.start_ns != NOT_SEEN)
		VEC_PUSH(&collector->other_pauses, pause);
	if (world->starter_id == pause.task_id)
		world->starter_id = 0;
	world->paused = world->marked = false;
}

static void follow_phases(struct collector *collector, const struct event_context *now)
{
	struct world *world = world_of(collector, now);
	struct cycle *cycle = world->cycle ? &collector->cycles.items[world->cycle - 1] : NULL;
	uint64_t id = now->current ? now->current->id : 0;
	uint32_t step = now->event->detail;
	// A cycle finishes the last one's sweeping before it begins.
	if ((step == GC_SWEPT || step == GC_CYCLE_BEGIN) && cycle && cycle->pauses[1].start_ns != NOT_SEEN &&
	    cycle->swept_ns == NOT_SEEN && now->in_window)
		cycle->swept_ns = now->time_ns;
	if (step == GC_CYCLE_BEGIN) {
		begin_cycle(collector, now, now->time_ns);
		world->starter_id = id;
	} else if (step == GC_STOP_WORLD) {
		uint64_t start_ns = now->in_window ? now->time_ns : NOT_SEEN;
		world->pause = (struct pause){.start_ns = start_ns, .task_id = id, .process = now->process};
		world->paused = true;
	} else if (step == GC_WORLD_STOPPED) {
		world->pause.stopping_ns = now->time_ns - MIN(world->pause.start_ns, now->time_ns);
	} else if (step == GC_MARKED) {
		world->marked = world->paused;
	} else if (step == GC_WORLD_STARTED && world->paused) {
		end_pause(collector, now);
	}
}

static struct job begin_job(struct collector *collector, const struct event_context *now)
{
	const struct runtime_task *goroutine = task_table_find(now->tasks, now->process, now->event->value);
	// The collector also looks at the dead.
	if (!goroutine)
		return (struct job){0};
	const struct suspect *suspect = find_suspect(collector, goroutine, true);
	return (struct job){
		.suspect = (uint32_t)(suspect - collector->suspects.items) + 1,
		.start_ns = now->time_ns,
		.start_clock = now->clock,
	};
}

static void end_suspension(struct collector *collector, const struct event_context *now, struct job job)
{
	struct suspect *suspect = &collector->suspects.items[job.suspect - 1];
	uint64_t ns = clock_span_ns(job.start_clock, now->clock);
	VEC_PUSH(&suspect->suspensions, (struct suspension){job.start_ns, ns, job.count});
	suspect->suspend_ns += ns;
	suspect->longest_ns = MAX(suspect->longest_ns, ns);
	suspect->signals += job.count;
	suspect->sampled_ns = NOT_SEEN;
	marking_cycle(collector, now)->suspend_ns += ns;
}

static void end_scan(struct collector *collector, const struct event_context *now, struct job job)
{
	struct suspect *suspect = &collector->suspects.items[job.suspect - 1];
	uint64_t ns = clock_span_ns(job.start_clock, now->clock);
	VEC_PUSH(&suspect->scans, (struct stack_scan){.start_ns = job.start_ns, .ns = ns, .frames = job.count});
	suspect->scan_ns += ns;
	suspect->frames += job.count;
	marking_cycle(collector, now)->scan_ns += ns;
}

static void follow_worker(struct collector *collector, const struct event_context *now)
{
	struct worker *worker = &collector->workers[now->thread];
	uint32_t step = now->event->detail;
	struct job *job = step <= GC_SIGNAL_SENT ? &worker->suspending : &worker->scanning;
	if (step == GC_SUSPEND_BEGIN || step == GC_SCAN_BEGIN)
		*job = begin_job(collector, now);
	if (!job->suspect)
		return;
	if (step == GC_SUSPEND_BEGIN) {
		collector->suspects.items[job->suspect - 1].sampled_ns = now->time_ns;
		collector->suspects.items[job->suspect - 1].last_stack.count = 0;
	} else if (step == GC_SIGNAL_SENT || step == GC_SCAN_FRAME) {
		job->count++;
	} else if (step != GC_SCAN_BEGIN) {
		if (step == GC_SUSPEND_END)
			end_suspension(collector, now, *job);
		else
			end_scan(collector, now, *job);
		job->suspect = 0;
	}
}

static uint32_t obstacle_for(struct suspect *suspect, uint32_t function)
{
	uint32_t at = 0;
	while (at < suspect->obstacles.count && suspect->obstacles.items[at].function != function)
		at++;
	if (at == suspect->obstacles.count)
		VEC_PUSH(&suspect->obstacles, (struct obstacle){.function = function, .caller = NO_INDEX});
	return at;
}

// The stack counts as far as the first function of the program's own.
static void take_sample(const struct trace *trace, struct suspect *suspect, struct cursor functions)
{
	uint32_t caller = NO_INDEX;
	suspect->last_stack.count = 0;
	while (cursor_left(&functions) && caller == NO_INDEX && suspect->obstacles.count < MAX_OBSTACLES) {
		uint32_t function = trace_function_in(trace, cursor_uleb(&functions));
		uint32_t at = obstacle_for(suspect, function);
		bool repeated = false;
		VEC_EACH(inner, &suspect->last_stack)
			repeated |= *inner == at;
		if (!repeated)
			VEC_PUSH(&suspect->last_stack, at);
		const char *name = function == NO_INDEX ? "" : trace->functions.items[function].symbols;
		if (strchr(name, '.') && !go_name_is_runtime(name))
			caller = function;
	}
	VEC_EACH(at, &suspect->last_stack)
		if (caller != NO_INDEX && suspect->obstacles.items[*at].function != caller)
			suspect->obstacles.items[*at].caller = caller;
}

static void charge_last_stack(struct suspect *suspect, uint64_t ns)
{
	VEC_EACH(at, &suspect->last_stack) {
		suspect->obstacles.items[*at].ns += ns;
		suspect->obstacles.items[*at].self_ns += at == suspect->last_stack.items ? ns : 0;
	}
}

// Each signal is a sample of where the goroutine is, and stands for the time since the one before. The signal that
// preempts it found no obstacle, so its share was the kernel's.
static void follow_victim(const struct trace *trace, struct suspect *suspect, const struct event_context *now)
{
	bool sampled = now->event->kind == EVENT_GO_SIGNAL;
	if (sampled)
		take_sample(trace, suspect, now->event->more);
	suspect->last_share_ns = now->event->kind == EVENT_GC ? -suspect->last_share_ns
							      : now->time_ns - MIN(suspect->sampled_ns, now->time_ns);
	charge_last_stack(suspect, suspect->last_share_ns);
	suspect->sampled_ns = sampled ? now->time_ns : NOT_SEEN;
}

static void follow_assist(struct collector *collector, const struct event_context *now)
{
	struct suspect *suspect = find_suspect(collector, now->subject, true);
	if (now->event->detail == GC_ASSIST_END && suspect->assist_start_ns <= now->time_ns) {
		struct cycle *cycle = marking_cycle(collector, now);
		suspect->assists++;
		suspect->assist_ns += now->time_ns - suspect->assist_start_ns;
		cycle->assists++;
		cycle->assist_ns += now->time_ns - suspect->assist_start_ns;
	}
	suspect->assist_start_ns = now->event->detail == GC_ASSIST_BEGIN ? now->time_ns : NOT_SEEN;
}

// The collector's steps for one goroutine, within the window.
static void follow_goroutines(struct collector *collector, const struct event_context *now, uint32_t step)
{
	uint32_t kind = now->event->kind;
	if (step >= GC_SUSPEND_BEGIN && step <= GC_SCAN_END) {
		follow_worker(collector, now);
		return;
	}
	if (!now->subject)
		return;
	if (step == GC_ASSIST_BEGIN || step == GC_ASSIST_END) {
		follow_assist(collector, now);
		return;
	}
	bool ends_sample = step == GC_PREEMPTED || kind == EVENT_GO_SIGNAL || kind == EVENT_TASK_LEAVE;
	struct suspect *suspect = ends_sample ? find_suspect(collector, now->subject, false) : NULL;
	if (suspect && suspect->sampled_ns != NOT_SEEN)
		follow_victim(collector->trace, suspect, now);
}

static void on_event(struct call_visitor *visitor, const struct event_context *now)
{
	struct collector *collector = (struct collector *)visitor;
	uint32_t step = now->event->kind == EVENT_GC ? now->event->detail : NO_INDEX;
	// Cycles are followed outside the window too, so that they keep their numbers and their pauses.
	if (step <= GC_WORLD_STARTED)
		follow_phases(collector, now);
	else if (now->in_window)
		follow_goroutines(collector, now, step);
	else if (step == GC_SUSPEND_END || step == GC_SCAN_END || step == GC_ASSIST_END)
		marking_cycle(collector, now);
}

static int compare_obstacles(const void *a, const void *b)
{
	return COMPARE(((const struct obstacle *)b)->ns, ((const struct obstacle *)a)->ns);
}

static int compare_suspects(const void *left, const void *right)
{
	const struct suspect *a = left;
	const struct suspect *b = right;
	return a->suspend_ns != b->suspend_ns ? COMPARE(b->suspend_ns, a->suspend_ns) : COMPARE(a->who.id, b->who.id);
}

static void keep_cycles_in_window(struct collector *collector)
{
	size_t kept = 0;
	VEC_EACH(cycle, &collector->cycles)
		if (cycle->in_window)
			collector->cycles.items[kept++] = *cycle;
	collector->has_other_cycles = kept < collector->cycles.count;
	collector->cycles.count = kept;
}

static void finish(struct call_visitor *visitor, const struct walk_summary *summary)
{
	struct collector *collector = (struct collector *)visitor;
	collector->summary = *summary;
	keep_cycles_in_window(collector);
	VEC_EACH(suspect, &collector->suspects) {
		// The others only passed the call on.
		size_t kept = 0;
		VEC_EACH(obstacle, &suspect->obstacles)
			if (obstacle->self_ns)
				suspect->obstacles.items[kept++] = *obstacle;
		suspect->obstacles.count = kept;
		VEC_SORT(&suspect->obstacles, compare_obstacles);
	}
	VEC_SORT(&collector->suspects, compare_suspects);
	map_deinit(&collector->suspect_by_key);
}

struct call_visitor *collector_init(struct collector *collector, const struct trace *trace)
{
	*collector = (struct collector){
		.visitor = {.on_event = on_event, .finish = finish},
		.trace = trace,
		.worlds = NEW_ARRAY(struct world, trace->processes.count * MAX_RUNTIMES),
		.workers = NEW_ARRAY(struct worker, trace->threads.count),
	};
	return &collector->visitor;
}

void collector_deinit(struct collector *collector)
{
	VEC_EACH(suspect, &collector->suspects) {
		VEC_FREE(&suspect->who.labels);
		VEC_FREE(&suspect->suspensions);
		VEC_FREE(&suspect->scans);
		VEC_FREE(&suspect->obstacles);
		VEC_FREE(&suspect->last_stack);
	}
	VEC_FREE(&collector->suspects);
	VEC_FREE(&collector->cycles);
	VEC_FREE(&collector->other_pauses);
	free(collector->worlds);
	free(collector->workers);
}
