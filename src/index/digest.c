#include "index/digest.h"

#include "model/steps.h"

void digest_init(struct digest *digest, struct profile *profile, const struct slowest *slowest)
{
	*digest = (struct digest){
		.visitor = digest->visitor,
		.stretch = {.first_ns = UINT64_MAX, .first_sample_ns = UINT64_MAX},
		.rows = profile->rows.items,
		.profile = profile,
		.has_thread = NEW_ARRAY(bool, profile->trace->threads.count),
	};
	sums_init(&digest->sums);
	sketch_init(&digest->sketch, 0, MOST_TILE_BARS, 0);
	slowest_init(&digest->slowest, profile->trace->functions.count, slowest);
}

void digest_begin(struct digest *digest, size_t chunk, uint64_t grain_ns)
{
	digest->stretch.first_chunk = chunk;
	digest->first_id = call_first_id_in(chunk);
	digest->sketch.bars.grain_ns = grain_ns;
}

void digest_deinit(struct digest *digest)
{
	if (digest->sketch.notes)
		digest->bars = sketch_finish(&digest->sketch);
	bars_deinit(&digest->bars);
	sums_deinit(&digest->sums);
	slowest_deinit(&digest->slowest);
	borders_deinit(&digest->borders);
	edges_deinit(&digest->edges);
	VEC_FREE(&digest->carried);
	VEC_FREE(&digest->sightings);
	map_deinit(&digest->sighting_by_stack);
	free(digest->has_thread);
}

static void note_runner(struct digest *digest, struct strand_sighting seen)
{
	digest->has_thread[seen.thread] = true;
	if (digest->sightings.count && VEC_LAST(&digest->sightings).stack == seen.stack)
		return;
	if (map_get(&digest->sighting_by_stack, seen.stack) != NO_INDEX)
		return;
	map_put(&digest->sighting_by_stack, seen.stack, 0);
	VEC_PUSH(&digest->sightings, seen);
}

ALWAYS_INLINE uint32_t enter_ordinary(struct call_visitor *visitor, const struct call *call)
{
	struct digest *digest = (struct digest *)visitor;
	sketch_enter(&digest->sketch, call);
	return sums_enter(&digest->sums, digest->profile->trace, call);
}

static void keep_call(struct digest *digest, const struct call *call)
{
	struct stretch *stretch = &digest->stretch;
	bool is_carried = call->id < digest->first_id;
	stretch->first_ns = MIN(stretch->first_ns, call->frame->start_ns + (is_carried ? call->elapsed_ns : 0));
	stretch->last_ns = MAX(stretch->last_ns, call->time_ns);
	if (is_carried)
		call_list_add(&digest->borders.carried, call);
	if (slowest_wants(&digest->slowest, call))
		slowest_add(&digest->slowest, call);
	if (sketch_finds_long(&digest->sketch, call))
		sketch_add_long(&digest->sketch, call);
	else
		sketch_add_short(&digest->sketch, call);
}

__attribute__((noinline)) static void keep_rare_call(struct digest *digest, const struct open_call *frame,
						     uint64_t time_ns, uint64_t duration_ns, uint64_t events)
{
	struct call call = step_recall(digest->thread, frame, time_ns, duration_ns, events);
	keep_call(digest, &call);
}

ALWAYS_INLINE void leave_ordinary(struct call_visitor *visitor, const struct call *call)
{
	struct digest *digest = (struct digest *)visitor;
	totals_add_call(&digest->rows[call->function], call);
	sums_leave(&digest->sums, call);
	if (LIKELY(call->frame->id >= digest->first_id && !slowest_wants(&digest->slowest, call) &&
		   !sketch_finds_long(&digest->sketch, call))) {
		sketch_add_short(&digest->sketch, call);
		return;
	}
	keep_rare_call(digest, call->frame, call->time_ns, call->duration_ns, call->events);
}

static void run_ordinary(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
			 struct event_run *run)
{
	struct digest *digest = (struct digest *)walk->visitor;
	const struct stack *stack = thread->stack;
	note_runner(digest, (struct strand_sighting){thread->task_id, stack->id, thread->index});
	sketch_prepare(&digest->sketch, stack->id, VEC_LAST(&stack->calls).depth, stack->calls.capacity);
	digest->thread = thread;
	step_ordinary(walk, thread, chunk, run, enter_ordinary, leave_ordinary);
}

static uint32_t enter(struct call_visitor *visitor, const struct call *call)
{
	struct digest *digest = (struct digest *)visitor;
	sketch_prepare(&digest->sketch, call->stack, call->depth, call->depth);
	uint32_t tag = enter_ordinary(visitor, call);
	if (call->id < digest->first_id)
		VEC_PUSH(&digest->carried, (struct carried_call){call->id, tag + 1});
	return tag;
}

static void leave(struct call_visitor *visitor, const struct call *call)
{
	struct digest *digest = (struct digest *)visitor;
	note_runner(digest, (struct strand_sighting){task_runtime_id(call->task), call->stack, call->thread});
	sketch_prepare(&digest->sketch, call->stack, NO_INDEX, call->depth);
	digest->profile->visitor.leave(&digest->profile->visitor, call);
	sums_leave(&digest->sums, call);
	keep_call(digest, call);
}

static void add_sample(struct call_visitor *visitor, const struct cpu_sample *sample)
{
	struct digest *digest = (struct digest *)visitor;
	digest->profile->visitor.sample(&digest->profile->visitor, sample);
	sums_add_sample(&digest->sums, sample);
	digest->stretch.first_sample_ns = MIN(digest->stretch.first_sample_ns, sample->time_ns);
	digest->stretch.last_sample_ns = MAX(digest->stretch.last_sample_ns, sample->time_ns);
}

static void add_totals(struct call_visitor *visitor, uint32_t thread, const struct event *event)
{
	struct digest *digest = (struct digest *)visitor;
	digest->profile->visitor.totals(&digest->profile->visitor, thread, event);
	digest->counted_calls += event->value;
}

struct call_visitor digest_visitor(const struct trace *trace)
{
	return (struct call_visitor){
		.enter = enter,
		.leave = leave,
		.sample = add_sample,
		// The time of calls that were left out must stay with their callers, or no stack would have it.
		.totals = trace->start.min_duration_ns ? NULL : add_totals,
		// A snapshot's profile has more to do.
		.run_ordinary = trace->snapshot_cause ? NULL : run_ordinary,
		.wants_payloads = true,
	};
}

void digest_rename_calls(struct digest *digest, const int64_t *ids)
{
	struct call_list *lists[] = {&digest->slowest.list, &digest->borders.carried};
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		VEC_EACH(call, &lists[i]->calls) {
			call->id = call->id < 0 ? ids[-1 - call->id] : call->id;
			call->parent_id = call->parent_id < 0 ? ids[-1 - call->parent_id] : call->parent_id;
		}
	}
	VEC_EACH(call, &digest->carried)
		call->id = call->id < 0 ? ids[-1 - call->id] : call->id;
	// A child's copies of its parent's calls keep their ids.
	VEC_EACH(bar, &digest->sketch.bars.all)
		bar->id = bar->id < 0 ? ids[-1 - bar->id] : bar->id;
}

static void pack_bars(struct digest *digest, struct store *store)
{
	struct stretch *stretch = &digest->stretch;
	sketch_merge_notes(&digest->sketch);
	stretch->first_ns = MIN(stretch->first_ns, digest->sketch.first_short_ns);
	stretch->last_ns = MAX(stretch->last_ns, digest->sketch.last_short_ns);
	digest->bars = sketch_finish(&digest->sketch);
	uint64_t length_ns = stretch->last_ns - MIN(stretch->first_ns, stretch->last_ns);
	bars_fit(&digest->bars, MAX(digest->bars.grain_ns, length_ns / TILE_GRAINS), MOST_TILE_BARS);
	digest->tile = tile_store(store, &digest->bars, stretch->first_ns, stretch->last_ns);
}

static void pack_borders(struct digest *digest, struct store *store)
{
	struct stretch *stretch = &digest->stretch;
	struct borders *borders = &digest->borders;
	stretch->first_carried_ns = UINT64_MAX;
	stretch->least_carried_id = INT64_MAX;
	VEC_EACH(call, &borders->carried.calls) {
		stretch->first_carried_ns = MIN(stretch->first_carried_ns, call->start_ns);
		stretch->least_carried_id = MIN(stretch->least_carried_id, call->id);
	}
	AUTO_FREE bool *has_callees = NEW_ARRAY(bool, digest->sums.nodes.count);
	VEC_EACH(node, &digest->sums.nodes)
		if (node->calls)
			has_callees[node->parent] = true;
	VEC_EACH(call, &digest->carried)
		if (has_callees[call->node])
			VEC_PUSH(&borders->parent_ids, call->id);
	for (uint32_t i = 0; i < digest->profile->trace->threads.count; i++)
		if (digest->has_thread[i])
			VEC_PUSH(&borders->threads, i);
	AUTO_VEC byte_vec bytes = {0};
	borders_encode(borders, &bytes);
	stretch->borders = STORE_PUT_VEC(store, &bytes);
}

void digest_pack(struct digest *digest, struct store *store, size_t most_stacks)
{
	pack_bars(digest, store);
	pack_borders(digest, store);
	AUTO_VEC byte_vec bytes = {0};
	tallies_encode(digest->profile, &bytes);
	digest->stretch.tallies = STORE_PUT_VEC(store, &bytes);

	edges_add_sums(&digest->edges, &digest->sums);
	digest->was_pruned = sums_prune(&digest->sums, most_stacks);
	bytes.count = 0;
	sums_encode(&digest->sums, &bytes);
	digest->stretch.sums = STORE_PUT_VEC(store, &bytes);
}
