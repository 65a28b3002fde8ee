#include "index/window.h"

#include "base/parallel.h"
#include "index/sketch.h"
#include "model/steps.h"

struct sketcher {
	struct call_visitor visitor;
	struct sketch sketch;
	uint64_t from_ns, to_ns;
};

ALWAYS_INLINE uint32_t enter_ordinary(struct call_visitor *visitor, const struct call *call)
{
	sketch_enter(&((struct sketcher *)visitor)->sketch, call);
	return 0;
}

ALWAYS_INLINE void leave_ordinary(struct call_visitor *visitor, const struct call *call)
{
	struct sketcher *sketcher = (struct sketcher *)visitor;
	if (call->time_ns < sketcher->from_ns || call->frame->start_ns > sketcher->to_ns)
		return;
	if (LIKELY(!sketch_finds_long(&sketcher->sketch, call))) {
		sketch_add_short(&sketcher->sketch, call);
		return;
	}
	// Only a copy's address escapes, so the others are never put together.
	struct call rare = *call;
	sketch_add_long(&sketcher->sketch, &rare);
}

static void run_ordinary(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
			 struct event_run *run)
{
	const struct stack *stack = thread->stack;
	sketch_prepare(&((struct sketcher *)walk->visitor)->sketch, stack->id, NO_INDEX, stack->calls.capacity);
	step_ordinary(walk, thread, chunk, run, enter_ordinary, leave_ordinary);
}

static uint32_t enter(struct call_visitor *visitor, const struct call *call)
{
	sketch_prepare(&((struct sketcher *)visitor)->sketch, call->stack, NO_INDEX, call->depth);
	return enter_ordinary(visitor, call);
}

static void leave(struct call_visitor *visitor, const struct call *call)
{
	sketch_prepare(&((struct sketcher *)visitor)->sketch, call->stack, NO_INDEX, call->depth);
	leave_ordinary(visitor, call);
}

// The reading of one tile, or of its stretch again.
struct reading_job {
	const struct tile *tile;
	bool replays;
	struct bars bars;
};

struct reading_batch {
	const struct trace_index *index;
	struct window window;
	struct reading_job *jobs;
};

static void do_jobs(void *context, size_t begin, size_t end)
{
	const struct reading_batch *batch = context;
	const struct window *window = &batch->window;
	for (struct reading_job *job = batch->jobs + begin; job < batch->jobs + end; job++) {
		if (!job->replays) {
			tile_read(batch->index->store, job->tile, window->from_ns, window->to_ns, &job->bars);
			continue;
		}
		struct sketcher sketcher = {
			.visitor = {.enter = enter,
				    .leave = leave,
				    .run_ordinary = run_ordinary,
				    .wants_payloads = true},
			.from_ns = window->from_ns,
			.to_ns = window->to_ns,
		};
		sketch_init(&sketcher.sketch, window->grain_ns, window->most_bars / 2, window->first_depth);
		index_replay(batch->index, job->tile->first_leaf, &sketcher.visitor);
		job->bars = sketch_finish(&sketcher.sketch);
	}
}

static bool needs_replay(const struct tile *tile, const struct window *window)
{
	return tile->leaf_count == 1 && (tile->grain_ns > window->grain_ns || window->first_depth);
}

static void add_tiles(const struct trace_index *index, const struct window *window, const index_vec *chosen,
		      struct bars *bars)
{
	size_t replays = 0;
	VEC_EACH(number, chosen)
		replays += needs_replay(&index->tiles.items[*number], window);
	size_t cores = usable_cores();
	AUTO_FREE struct reading_job *jobs = NEW_ARRAY(struct reading_job, cores);
	struct reading_batch batch = {.index = index, .window = *window, .jobs = jobs};
	for (size_t next = 0, count; next < chosen->count; next += count) {
		count = MIN(cores, chosen->count - next);
		for (size_t i = 0; i < count; i++) {
			const struct tile *tile = &index->tiles.items[chosen->items[next + i]];
			jobs[i] = (struct reading_job){
				.tile = tile,
				.replays = replays <= window->most_replays && needs_replay(tile, &batch.window),
			};
		}
		parallel_for(count, 1, do_jobs, &batch);
		for (size_t i = 0; i < count; i++) {
			bars_add_all(bars, &jobs[i].bars);
			bars_deinit(&jobs[i].bars);
		}
		if (bars->all.count <= 2 * window->most_bars)
			continue;
		bars_fit(bars, MAX(batch.window.grain_ns, bars->grain_ns), window->most_bars);
		batch.window.grain_ns = bars->grain_ns;
	}
}

// Those that end in a stretch which does not touch the window.
static void add_carried(const struct trace_index *index, const struct window *window, const bool *is_covered,
			struct bars *bars)
{
	AUTO(borders_deinit) struct borders borders = {0};
	for (size_t i = 0; i < index->stretches.count; i++) {
		const struct stretch *stretch = &index->stretches.items[i];
		if (is_covered[i] || stretch->first_carried_ns > window->to_ns || stretch->last_ns < window->from_ns)
			continue;
		index_read_borders(index, i, &borders);
		VEC_EACH(call, &borders.carried.calls) {
			struct bar bar = kept_call_bar(call);
			bool has_depth = bar.depth - window->first_depth < SKETCH_DEPTHS;
			if (has_depth && bar.start_ns <= window->to_ns && bar.end_ns >= window->from_ns)
				bars_add(bars, bar, kept_call_payloads(&borders.carried, call));
		}
	}
}

void window_add_calls(const struct trace_index *index, const struct window *window, struct bars *bars)
{
	AUTO_VEC index_vec chosen = tiles_choose(&index->tiles, window->from_ns, window->to_ns, window->grain_ns);
	AUTO_FREE bool *is_covered = NEW_ARRAY(bool, index->stretches.count);
	VEC_EACH(number, &chosen) {
		const struct tile *tile = &index->tiles.items[*number];
		memset(is_covered + tile->first_leaf, true, tile->leaf_count);
	}
	add_tiles(index, window, &chosen, bars);
	add_carried(index, window, is_covered, bars);
}
