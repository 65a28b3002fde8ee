// Sets a walk up, and takes it through the part of a trace that it needs.
#include "base/parallel.h"
#include "model/parts.h"
#include "model/stacks.h"

const char *outcome_name(enum outcome outcome)
{
	static const char *const names[OUTCOME_COUNT] = {"returned", "estimated", "unwound", "unfinished"};
	return names[outcome];
}

const char *demotion_name(enum demotion demotion)
{
	static const char *const names[] = {NULL, "counted", "unpatched"};
	return names[demotion];
}

struct captured call_arguments(const struct call_values *values)
{
	return values ? (struct captured){values->argument_words,
					  cursor_over(values->bytes.items, values->arguments_size)}
		      : (struct captured){0};
}

struct captured call_results(const struct call_values *values)
{
	if (!values || values->arguments_size == values->bytes.count)
		return (struct captured){0};
	return (struct captured){values->result_words, cursor_over(values->bytes.items + values->arguments_size,
								   values->bytes.count - values->arguments_size)};
}

void walk_init(struct walk *walk, struct trace *trace, struct filter *filter, struct call_visitor *visitor)
{
	*walk = (struct walk){
		.trace = trace,
		.visitor = visitor,
		.from_ns = MIN(MAX(filter->from_ns, trace->from_ns), filter->to_ns),
		.to_ns = filter->to_ns,
		.cost = filter->raw ? 0 : (trace->start.probe_cost_ps << CLOCK_SHIFT) / 1000,
		.filter = filter,
		.raw = filter->raw,
		.needed_place = (filter->under.count ? RULE_UNDER : 0) |
				(trace->start.features & RECORDED_UNDER ? RULE_ROOT : 0),
	};
	walk_grow(walk);
}

void walk_grow(struct walk *walk)
{
	const struct trace *trace = walk->trace;
	if (trace->functions.count > walk->function_room || !walk->rules) {
		size_t before = walk->function_room;
		stack_focus(walk, NULL);
		walk->function_room = MAX(trace->functions.count, 2 * before);
		walk->rules = must_realloc(walk->rules, walk->function_room, 1);
		memset(walk->rules + before, RULE_SHOWN, walk->function_room - before);
		free(walk->shared_counts);
		walk->open_counts = walk->shared_counts = NEW_ARRAY(uint32_t, walk->function_room);
	}
	for (; walk->roots_known < trace->roots.count; walk->roots_known++)
		walk->rules[trace->roots.items[walk->roots_known]] |= RULE_ROOT;
	if (trace->threads.count > walk->thread_count)
		walk->threads = must_realloc(walk->threads, trace->threads.count, sizeof(*walk->threads));
	for (uint32_t i = walk->thread_count; i < trace->threads.count; i = ++walk->thread_count)
		walk->threads[i] = (struct thread_state){.index = i, .matches = true, .shown = true};
	VEC_EXTEND_TO(&walk->process_end_ns, trace->processes.count);
}

// Ends every call, and frees the walk.
static void walk_finish(struct walk *walk)
{
	// In a trace that was cut short, or read in part, threads have no end of their own.
	for (struct thread_state *thread = walk->threads; thread && thread < walk->threads + walk->thread_count;
	     thread++) {
		if (thread->last_ns == BEFORE_PART)
			thread->last_ns = MIN(walk->summary.duration_ns, walk->to_ns);
		if (thread->stack)
			frames_handle(walk, thread,
				      &(struct event){.kind = EVENT_END, .time_ns = walk->summary.duration_ns});
	}
	switches_finish(walk);
	scheduler_finish(walk);
	free(walk->rules);
	free(walk->under_by_stack);
	free(walk->shared_counts);
	free(walk->threads);
	VEC_FREE(&walk->process_end_ns);
	map_deinit(&walk->demotion_by_key);
	lookahead_deinit(&walk->lookahead);
}

void walk_discard(struct walk *walk)
{
	walk->visitor = &(struct call_visitor){0};
	walk_finish(walk);
	walk->visitor = NULL;
}

placed_stack_vec walk_list_stacks(const struct walk *walk)
{
	placed_stack_vec stacks = {0};
	for (uint32_t i = 0; i < walk->thread_count; i++) {
		if (walk->threads[i].stack)
			VEC_PUSH(&stacks, (struct placed_stack){PLACE_THREAD, i, walk->threads[i].stack});
		if (walk->threads[i].scheduler_stack)
			VEC_PUSH(&stacks, (struct placed_stack){PLACE_SCHEDULER, i, walk->threads[i].scheduler_stack});
	}
	VEC_EACH(goroutine, &walk->goroutines)
		if ((*goroutine)->stack)
			VEC_PUSH(&stacks, (struct placed_stack){PLACE_GOROUTINE,
								goroutine_key((*goroutine)->process, (*goroutine)->id),
								(*goroutine)->stack});
	VEC_EACH(stack, &walk->parked)
		VEC_PUSH(&stacks, (struct placed_stack){PLACE_PARKED, (*stack)->key, *stack});
	return stacks;
}

static uint32_t *find_under_in_stacks(const struct trace *trace, const bool *under)
{
	uint32_t *found = NEW_ARRAY(uint32_t, trace->frames.count + 1);
	uint32_t stack = 0;
	found[0] = NO_INDEX;
	VEC_EACH(frame, &trace->frames)
		found[++stack] =
			frame->function != NO_INDEX && under[frame->function] ? frame->function : found[frame->caller];
	return found;
}

static void apply_filter(struct walk *walk, struct filter *filter)
{
	// Several walks may share a filter, whose patterns note what they have met.
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	LOCK_SCOPE(&lock);
	struct trace *trace = walk->trace;
	AUTO_FREE bool *only = filter_match_functions(&filter->only, trace);
	AUTO_FREE bool *never = filter_match_functions(&filter->never, trace);
	AUTO_FREE bool *under = filter_match_functions(&filter->under, trace);
	AUTO_FREE bool *threads = filter_match_threads(&filter->threads, trace);
	for (size_t i = 0; i < trace->functions.count; i++)
		walk->rules[i] = (walk->rules[i] & RULE_ROOT) |
				 ((only[i] || !filter->only.count) && !never[i] ? RULE_SHOWN : 0) |
				 (under[i] ? RULE_UNDER : 0);
	for (uint32_t i = 0; i < trace->threads.count; i++) {
		walk->threads[i].matches = threads[i] || !filter->threads.count;
		walk->threads[i].shown = walk->threads[i].matches && !filter_picks_goroutines(filter);
	}
	walk->wanted_starts = filter_match_starts(filter, trace);
	if (filter->under.count && walk->visitor->sight)
		walk->under_by_stack = find_under_in_stacks(trace, under);
}

// A checkpoint holds stacks, and not the history that a visitor of sightings may need. Returns NULL for none.
static const struct checkpoint_place *choose_checkpoint(const struct walk *walk)
{
	const struct trace *trace = walk->trace;
	uint64_t from_ns = MAX(walk->from_ns, walk->visitor->starts_from_ns);
	if (walk->visitor->wants_beginnings && from_ns == walk->from_ns)
		from_ns = 0;
	size_t before = from_ns && !walk->visitor->sight
				? COUNT_UP_TO(trace->checkpoints.items, trace->checkpoints.count, time_ns, from_ns - 1)
				: 0;
	// Only from there can the calls that the snapshot cuts be told apart.
	if (trace->snapshot_cause)
		before = MIN(trace->checkpoints.count, 1);
	return before ? &trace->checkpoints.items[before - 1] : NULL;
}

// Returns the index of the first chunk to read.
static size_t seek(struct walk *walk)
{
	struct trace *trace = walk->trace;
	const struct checkpoint_place *start = choose_checkpoint(walk);
	if (start && !checkpoint_load(walk, start)) {
		trace_mark_damaged(trace, start->chunk.offset, "it is damaged");
		return trace->event_chunks.count;
	}
	for (uint32_t i = 0; start && start->time_ns > walk->from_ns && i < walk->thread_count; i++)
		if (walk->threads[i].stack)
			walk->threads[i].last_ns = BEFORE_PART;
	VEC_EACH(known, &trace->goroutines)
		if (!start || known->time_ns >= start->time_ns)
			scheduler_meet(walk, known);
	walk->summary.duration_ns = start ? start->time_ns : 0;
	return start ? start->next_events : 0;
}

struct load {
	const struct trace *trace;
	struct event_chunk chunk;
	size_t index;
	bool sound;
};

static void *load_chunk(void *argument)
{
	struct load *load = argument;
	load->sound = event_chunk_load(&load->chunk, load->trace, load->index);
	return NULL;
}

// Whether every call that the visitor cares for has ended. An event may come a little after its time, so the checkpoint
// before must be past them too.
static bool has_seen_enough(const struct walk *walk, const struct checkpoint_place *passed)
{
	const struct call_visitor *visitor = walk->visitor;
	if (!visitor->starts_to_ns || passed == walk->trace->checkpoints.items ||
	    passed[-1].time_ns <= visitor->starts_to_ns)
		return false;
	AUTO_VEC placed_stack_vec stacks = walk_list_stacks(walk);
	VEC_EACH(placed, &stacks)
		VEC_EACH(call, &placed->stack->calls)
			if (call->start_ns >= visitor->starts_from_ns && call->start_ns <= visitor->starts_to_ns)
				return false;
	return true;
}

static void end_chunk(struct walk *walk, size_t chunk)
{
	const struct checkpoint_place *checkpoints = walk->trace->checkpoints.items;
	size_t before = COUNT_UP_TO(checkpoints, walk->trace->checkpoints.count, next_events, chunk + 1);
	if (!before || checkpoints[before - 1].next_events != chunk + 1)
		return;
	checkpoint_pass(walk);
	walk->visitor->done |= has_seen_enough(walk, &checkpoints[before - 1]);
}

bool walk_chunks(struct walk *walk, size_t first, size_t end, bool read_ahead)
{
	struct trace *trace = walk->trace;
	struct load loads[2] = {{trace, .index = first}, {trace, .index = first}};
	const char *problem = NULL;
	if (first < end)
		load_chunk(&loads[first % 2]);
	// A thread that was preempted in a probe brings its event a round late.
	for (size_t i = first; i < end && !problem && !walk->visitor->done && walk->rounds_past_window < 2; i++) {
		struct load *current = &loads[i % 2];
		struct load *next = &loads[(i + 1) % 2];
		pthread_t helper;
		walk->first_id = (int64_t)i * MAX_CHUNK_EVENTS + 1;
		next->index = i + 1;
		bool more = next->index < end;
		bool helped = more && read_ahead && !error_discard(thread_start(&helper, load_chunk, next));
		problem = current->sound && walk_chunk(walk, &current->chunk) ? walk->visitor->excess : "it is damaged";
		if (helped)
			pthread_join(helper, NULL);
		else if (more)
			load_chunk(next);
		if (problem && !walk->is_part)
			trace_mark_damaged(trace, trace->event_chunks.items[i].offset, problem);
		end_chunk(walk, i);
	}
	event_chunk_deinit(&loads[0].chunk);
	event_chunk_deinit(&loads[1].chunk);
	return !problem;
}

static void conclude(const struct trace *trace, struct walk_summary *summary)
{
	if (trace->has_end) {
		summary->lost_events = trace->end.lost_events;
		summary->duration_ns = trace->end.duration_ns;
	}
	bool file_is_whole = trace->has_end && !trace->damage;
	summary->complete = file_is_whole && !trace->end.failed && !trace->gaps.count && !summary->lost_events;
}

struct walk_summary calls_summary_of_end(const struct trace *trace)
{
	struct walk_summary summary = {0};
	conclude(trace, &summary);
	return summary;
}

struct walk_summary calls_walk(struct trace *trace, struct filter *filter, struct call_visitor *visitor)
{
	struct walk walk;
	walk_init(&walk, trace, filter, visitor);
	apply_filter(&walk, filter);
	// The calls that are open where a snapshot begins may not have been so at an earlier time.
	bool ends_before_start = filter->to_ns < trace->from_ns;
	size_t first = ends_before_start ? trace->event_chunks.count : seek(&walk);
	if (parts_are_possible(&walk))
		parts_walk(&walk);
	else
		walk_chunks(&walk, first, trace->event_chunks.count, true);
	if (trace->snapshot_cause && !trace->damage)
		walk.summary.duration_ns = MAX(walk.summary.duration_ns, trace->end.duration_ns);
	walk.summary.stopped_early = visitor->done;
	walk_finish(&walk);
	conclude(trace, &walk.summary);
	return walk.summary;
}

uint64_t calls_error_ns(const struct trace *trace, const struct filter *filter, uint64_t events)
{
	uint64_t each_ps = trace->start.probe_error_ps + (filter->raw ? trace->start.probe_cost_ps : 0);
	return (uint64_t)(((unsigned __int128)events * each_ps + 999) / 1000);
}
