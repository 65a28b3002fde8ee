// Feeds a trace's events to the stacks. Threads are handled one after another, except that events which touch shared
// state, such as a coroutine's move to another thread, are taken in order of time.
#include "analysis/stacks.h"
#include "base/parallel.h"

// One thread's runs within a round.
struct lane {
	uint32_t run; // the current one
	struct event held;
};

struct merger {
	struct walk *walk;
	struct event_chunk *chunk;
	index_vec next_run;     // the same thread's, for each run
	index_vec first_run;    // for each thread, while a round is being linked
	VEC(struct lane) lanes; // a heap, by the held event's time
};

const char *outcome_name(enum outcome outcome)
{
	static const char *const names[OUTCOME_COUNT] = {"returned", "estimated", "unwound", "unfinished"};
	return names[outcome];
}

static void push_lane(struct merger *merger, struct lane lane)
{
	VEC_PUSH(&merger->lanes, lane);
	struct lane *heap = merger->lanes.items;
	size_t at = merger->lanes.count - 1;
	for (; at && heap[(at - 1) / 2].held.time_ns > lane.held.time_ns; at = (at - 1) / 2)
		heap[at] = heap[(at - 1) / 2];
	heap[at] = lane;
}

static struct lane pop_lane(struct merger *merger)
{
	struct lane *heap = merger->lanes.items, first = heap[0], last = VEC_POP(&merger->lanes);
	size_t at = 0, count = merger->lanes.count;
	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && heap[child + 1].held.time_ns < heap[child].held.time_ns;
		if (heap[child].held.time_ns >= last.held.time_ns)
			break;
		heap[at] = heap[child];
	}
	heap[at] = last;
	return first;
}

static void advance_lane(struct merger *merger, uint32_t index, uint64_t limit_ns)
{
	struct walk *walk = merger->walk;
	for (; index != NO_INDEX && !walk->visitor->done; index = merger->next_run.items[index]) {
		struct event_run *run = &merger->chunk->runs.items[index];
		struct lane lane = {index};
		if (frames_run(walk, &walk->threads[run->thread], merger->chunk, run, limit_ns, &lane.held)) {
			push_lane(merger, lane);
			return;
		}
	}
}

static void walk_round(struct merger *merger, uint32_t begin, uint32_t end)
{
	const struct event_run *runs = merger->chunk->runs.items;
	uint32_t *first_run = merger->first_run.items;
	for (uint32_t i = end; i-- > begin;) {
		merger->next_run.items[i] = first_run[runs[i].thread] - 1;
		first_run[runs[i].thread] = i + 1;
	}
	for (uint32_t i = begin; i < end; i++) {
		if (first_run[runs[i].thread] == i + 1)
			advance_lane(merger, i, 0);
		first_run[runs[i].thread] = 0;
	}
	while (merger->lanes.count) {
		struct lane lane = pop_lane(merger);
		if (!merger->walk->visitor->done)
			frames_handle(merger->walk, &merger->walk->threads[runs[lane.run].thread], &lane.held);
		advance_lane(merger, lane.run, merger->lanes.count ? merger->lanes.items[0].held.time_ns : UINT64_MAX);
	}
}

// Returns false if the chunk turns out to be malformed.
static bool walk_chunk(struct merger *merger)
{
	const struct event_run *runs = merger->chunk->runs.items;
	uint32_t count = (uint32_t)merger->chunk->runs.count;
	VEC_EXTEND_TO(&merger->next_run, count);
	for (uint32_t begin = 0, end; begin < count; begin = end) {
		for (end = begin + 1; end < count && !runs[end].starts_round;)
			end++;
		walk_round(merger, begin, end);
	}
	bool sound = true;
	struct walk_summary *summary = &merger->walk->summary;
	for (uint32_t i = 0; i < count; i++) {
		sound &= !runs[i].extras.failed;
		summary->duration_ns = MAX(summary->duration_ns, runs[i].time_ns);
	}
	summary->events += count ? runs[count - 1].end : 0;
	return sound;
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

// The next chunk is unpacked on another core meanwhile.
static void walk_chunks(struct walk *walk)
{
	struct trace *trace = walk->trace;
	struct merger merger = {walk};
	struct load loads[2] = {{trace}, {trace}};
	VEC_EXTEND_TO(&merger.first_run, trace->threads.count);
	if (trace->event_chunks.count)
		load_chunk(&loads[0]);
	for (size_t i = 0; i < trace->event_chunks.count && !walk->visitor->done; i++) {
		struct load *current = &loads[i % 2], *next = &loads[(i + 1) % 2];
		pthread_t helper;
		next->index = i + 1;
		bool more = next->index < trace->event_chunks.count,
		     helped = more && !error_discard(thread_start(&helper, load_chunk, next));
		merger.chunk = &current->chunk;
		bool sound = current->sound && walk_chunk(&merger);
		if (helped)
			pthread_join(helper, NULL);
		else if (more)
			load_chunk(next);
		if (!sound || walk->visitor->excess) {
			trace_mark_damaged(trace, trace->event_chunks.items[i].offset,
					   sound ? walk->visitor->excess : "it is damaged");
			break;
		}
	}
	event_chunk_deinit(&loads[0].chunk);
	event_chunk_deinit(&loads[1].chunk);
	VEC_FREE(&merger.next_run);
	VEC_FREE(&merger.first_run);
	VEC_FREE(&merger.lanes);
}

static void apply_filter(struct walk *walk, struct filter *filter)
{
	struct trace *trace = walk->trace;
	AUTO_FREE bool *only = filter_match_functions(&filter->only, trace);
	AUTO_FREE bool *never = filter_match_functions(&filter->never, trace);
	AUTO_FREE bool *under = filter_match_functions(&filter->under, trace);
	AUTO_FREE bool *threads = filter_match_threads(&filter->threads, trace);
	for (size_t i = 0; i < trace->functions.count; i++)
		walk->rules[i] =
			((only[i] || !filter->only.count) && !never[i] ? RULE_SHOWN : 0) | (under[i] ? RULE_UNDER : 0);
	for (uint32_t i = 0; i < trace->threads.count; i++)
		walk->threads[i] = (struct thread_state){.index = i, .matches = threads[i] || !filter->threads.count};
}

struct walk_summary calls_walk(struct trace *trace, struct filter *filter, struct call_visitor *visitor)
{
	struct walk walk = {
		trace,
		visitor,
		filter->from_ns,
		filter->to_ns,
		.cost = filter->raw ? 0 : (trace->start.probe_cost_ps << CLOCK_SHIFT) / 1000,
		.filter = filter,
		.raw = filter->raw,
		.needs_under = filter->under.count > 0,
		.rules = NEW_ARRAY(uint8_t, trace->functions.count),
		.shared_counts = NEW_ARRAY(uint32_t, trace->functions.count),
		.threads = NEW_ARRAY(struct thread_state, trace->threads.count),
	};
	apply_filter(&walk, filter);
	scheduler_begin(&walk);
	walk_chunks(&walk);
	// In a trace that was cut short, threads have no end of their own.
	for (size_t i = 0; i < trace->threads.count; i++)
		if (walk.threads[i].stack)
			frames_handle(&walk, &walk.threads[i],
				      &(struct event){EVENT_END, .time_ns = walk.summary.duration_ns});
	switches_finish(&walk);
	scheduler_finish(&walk);
	free(walk.rules);
	free(walk.shared_counts);
	free(walk.threads);
	if (trace->has_end) {
		walk.summary.lost_events = trace->end.lost_events;
		walk.summary.duration_ns = trace->end.duration_ns;
	}
	walk.summary.complete = trace->has_end && !trace->damage && !trace->end.failed && !walk.summary.lost_events;
	return walk.summary;
}

uint64_t calls_error_ns(const struct trace *trace, const struct filter *filter, uint64_t events)
{
	uint64_t each_ps = trace->start.probe_error_ps + (filter->raw ? trace->start.probe_cost_ps : 0);
	return (uint64_t)(((unsigned __int128)events * each_ps + 999) / 1000);
}
