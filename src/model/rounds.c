// Feeds a chunk's events to the stacks. Threads are handled one after another, except that events which touch shared
// state, such as a coroutine's move to another thread, are taken in order of time.
#include "model/stacks.h"

// One thread's runs within a round.
struct lane {
	uint32_t run; // the current one
	struct event held;
};

struct merger {
	struct walk *walk;
	struct event_chunk *chunk;
	index_vec next_run;     // the same thread's, for each run
	VEC(struct lane) lanes; // a heap, by the held event's time
};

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
	struct lane *heap = merger->lanes.items;
	struct lane first = heap[0];
	struct lane last = VEC_POP(&merger->lanes);
	size_t at = 0;
	size_t count = merger->lanes.count;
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
	struct thread_state *threads = merger->walk->threads;
	for (uint32_t i = end; i-- > begin;) {
		merger->next_run.items[i] = threads[runs[i].thread].first_run - 1;
		threads[runs[i].thread].first_run = i + 1;
	}
	for (uint32_t i = begin; i < end; i++) {
		if (threads[runs[i].thread].first_run == i + 1)
			advance_lane(merger, i, 0);
		threads[runs[i].thread].first_run = 0;
	}
	while (merger->lanes.count) {
		struct lane lane = pop_lane(merger);
		merger->walk->visitor->position = runs[lane.run].next - 1;
		if (!merger->walk->visitor->done)
			frames_handle(merger->walk, &merger->walk->threads[runs[lane.run].thread], &lane.held);
		advance_lane(merger, lane.run, merger->lanes.count ? merger->lanes.items[0].held.time_ns : UINT64_MAX);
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
	VEC_FREE(&merger.lanes);
	bool sound = true;
	struct walk_summary *summary = &walk->summary;
	for (uint32_t i = 0; i < count; i++) {
		sound &= !runs[i].extras.failed;
		summary->duration_ns = MAX(summary->duration_ns, runs[i].time_ns);
	}
	summary->events += count ? runs[count - 1].end : 0;
	return sound;
}
