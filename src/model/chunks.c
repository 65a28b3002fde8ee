#include "model/chunks.h"

#include "base/parallel.h"
#include "model/checkpoint.h"
#include "model/events.h"
#include "model/walk.h"

// A thread that waits for the others to catch up.
struct queued_run {
	uint32_t run; // the current one
	struct event held;
};

struct merger {
	struct walk *walk;
	struct event_chunk *chunk;
	index_vec next_run;           // the same thread's, for each run
	VEC(struct queued_run) queue; // a heap, by the held event's time
};

static void push_queued(struct merger *merger, struct queued_run queued)
{
	VEC_PUSH(&merger->queue, queued);
	struct queued_run *heap = merger->queue.items;
	size_t at = merger->queue.count - 1;
	for (; at && heap[(at - 1) / 2].held.time_ns > queued.held.time_ns; at = (at - 1) / 2)
		heap[at] = heap[(at - 1) / 2];
	heap[at] = queued;
}

static struct queued_run pop_queued(struct merger *merger)
{
	struct queued_run *heap = merger->queue.items;
	struct queued_run first = heap[0];
	struct queued_run last = VEC_POP(&merger->queue);
	size_t at = 0;
	size_t count = merger->queue.count;
	while (2 * at + 1 < count) {
		size_t child = 2 * at + 1;
		child += child + 1 < count && heap[child + 1].held.time_ns < heap[child].held.time_ns;
		if (heap[child].held.time_ns >= last.held.time_ns)
			break;
		heap[at] = heap[child];
		at = child;
	}
	heap[at] = last;
	return first;
}

static void advance_thread(struct merger *merger, uint32_t index, uint64_t limit_ns)
{
	struct walk *walk = merger->walk;
	for (; index != NO_INDEX && !walk->visitor->done; index = merger->next_run.items[index]) {
		struct event_run *run = &merger->chunk->runs.items[index];
		struct queued_run queued = {index};
		if (events_run(walk, &walk->threads[run->thread], merger->chunk, run, limit_ns, &queued.held)) {
			push_queued(merger, queued);
			return;
		}
	}
}

static void walk_round(struct merger *merger, uint32_t begin, uint32_t end)
{
	const struct event_run *runs = merger->chunk->runs.items;
	struct thread_state *threads = merger->walk->threads;
	for (uint32_t i = end; i-- > begin;) {
		merger->next_run.items[i] = threads[runs[i].thread].first_run - 1;
		threads[runs[i].thread].first_run = i + 1;
	}
	for (uint32_t i = begin; i < end; i++) {
		if (threads[runs[i].thread].first_run == i + 1)
			advance_thread(merger, i, 0);
		threads[runs[i].thread].first_run = 0;
	}
	while (merger->queue.count) {
		struct queued_run queued = pop_queued(merger);
		merger->walk->visitor->position = runs[queued.run].next - 1;
		if (!merger->walk->visitor->done)
			events_handle(merger->walk, &merger->walk->threads[runs[queued.run].thread], &queued.held);
		advance_thread(merger, queued.run,
			       merger->queue.count ? merger->queue.items[0].held.time_ns : UINT64_MAX);
	}
}

bool walk_chunk(struct walk *walk, struct event_chunk *chunk)
{
	struct merger merger = {.walk = walk, .chunk = chunk};
	const struct event_run *runs = chunk->runs.items;
	uint32_t count = (uint32_t)chunk->runs.count;
	VEC_EXTEND_TO(&merger.next_run, count);
	for (uint32_t begin = 0, end; begin < count; begin = end) {
		walk->rounds_past_window += walk->past_window && runs[begin].starts_round;
		for (end = begin + 1; end < count && !runs[end].starts_round;)
			end++;
		walk_round(&merger, begin, end);
	}
	VEC_FREE(&merger.next_run);
	VEC_FREE(&merger.queue);
	bool sound = true;
	struct walk_summary *summary = &walk->summary;
	for (uint32_t i = 0; i < count; i++) {
		sound &= !runs[i].extras.failed;
		summary->duration_ns = MAX(summary->duration_ns, runs[i].time_ns);
	}
	summary->events += count ? runs[count - 1].end : 0;
	return sound;
}

struct load {
	const struct trace *trace;
	struct event_chunk *chunk;
	size_t index;
	bool sound;
};

static void *load_chunk(void *argument)
{
	struct load *load = argument;
	load->sound = event_chunk_load(load->chunk, load->trace, load->index);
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

// Returns whether a checkpoint follows.
static bool end_chunk(struct walk *walk, size_t chunk)
{
	const struct checkpoint_place *checkpoints = walk->trace->checkpoints.items;
	size_t before = COUNT_UP_TO(checkpoints, walk->trace->checkpoints.count, next_events, chunk + 1);
	if (!before || checkpoints[before - 1].next_events != chunk + 1)
		return false;
	checkpoint_pass(walk);
	walk->visitor->done |= has_seen_enough(walk, &checkpoints[before - 1]);
	return true;
}

static void begin_stretch(struct walk *walk, size_t chunk)
{
	if (!walk->visitor->begin_stretch)
		return;
	walk->visitor->begin_stretch(walk->visitor, walk, chunk);
	walk_tag_again(walk);
}

static bool wants_more(const struct walk *walk)
{
	// A thread that was preempted in a probe brings its event a round late.
	return !walk->visitor->done && (walk->rounds_past_window < 2 || walk->reads_on);
}

void walk_stall_ends(struct walk *walk, size_t first)
{
	const struct trace *trace = walk->trace;
	const struct checkpoint_place *checkpoints = trace->checkpoints.items;
	size_t last = 1 + (first ? COUNT_UP_TO(checkpoints, trace->checkpoints.count, next_events, first - 1) : 0);
	size_t end = last < trace->checkpoints.count ? checkpoints[last].next_events : trace->event_chunks.count;
	struct event_chunk chunk = {0};
	for (size_t i = first; i < end && event_chunk_load(&chunk, trace, i); i++) {
		VEC_EACH(run, &chunk.runs) {
			struct thread_state *thread = &walk->threads[run->thread];
			if (!thread->stack || run->next == run->end)
				continue;
			struct event event;
			event_run_read(&chunk, run, &event);
			if (event.kind == EVENT_STALL)
				events_handle(walk, thread, &event);
		}
	}
	event_chunk_deinit(&chunk);
}

bool walk_chunks(struct walk *walk, size_t first, size_t end, struct event_chunk *room)
{
	struct trace *trace = walk->trace;
	struct event_chunk own[2] = {0};
	struct load loads[2] = {{trace, room ? room : &own[0], first}, {trace, room ? room : &own[1], first}};
	const char *problem = NULL;
	bool has_passed_checkpoint = false;
	begin_stretch(walk, first);
	if (first < end)
		load_chunk(&loads[first % 2]);
	size_t i = first;
	for (; i < end && !problem && wants_more(walk); i++) {
		if (has_passed_checkpoint)
			begin_stretch(walk, i);
		struct load *current = &loads[i % 2];
		struct load *next = &loads[(i + 1) % 2];
		pthread_t helper;
		walk->first_id = call_first_id_in(i);
		next->index = i + 1;
		bool more = next->index < end;
		bool helped = more && !room && !error_discard(thread_start(&helper, load_chunk, next));
		bool sound = current->sound && walk_chunk(walk, current->chunk);
		problem = sound ? walk->visitor->excess : "it is damaged";
		if (helped)
			pthread_join(helper, NULL);
		else if (more)
			load_chunk(next);
		if (problem && !walk->is_part)
			trace_mark_damaged(trace, trace->event_chunks.items[i].offset, problem);
		has_passed_checkpoint = end_chunk(walk, i);
	}
	event_chunk_deinit(&own[0]);
	event_chunk_deinit(&own[1]);
	if (i < end && !problem && !walk->visitor->done && !walk->visitor->on_event)
		walk_stall_ends(walk, i);
	return !problem;
}
