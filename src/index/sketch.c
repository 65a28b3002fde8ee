#include "index/sketch.h"

#include "index/call_list.h"

void sketch_init(struct sketch *sketch, uint64_t grain_ns, size_t most, uint32_t first_depth)
{
	*sketch = (struct sketch){
		.bars = {.grain_ns = grain_ns},
		.most = most,
		.first_depth = first_depth,
		.stack = NO_INDEX,
		.first_short_ns = UINT64_MAX,
		.notes = must_realloc(NULL, SKETCH_NOTES, sizeof(struct short_call)),
	};
}

struct bars sketch_finish(struct sketch *sketch)
{
	sketch_merge_notes(sketch);
	struct bars bars = sketch->bars;
	free(sketch->notes);
	VEC_FREE(&sketch->marks);
	merging_deinit(&sketch->merging);
	*sketch = (struct sketch){0};
	return bars;
}

void sketch_prepare(struct sketch *sketch, uint32_t stack, uint32_t depth, size_t deepest)
{
	VEC_EXTEND_TO(&sketch->marks, deepest + 1);
	bool has_missed_end =
		sketch->next > sketch->base && sketch->notes[(sketch->next - 1) % SKETCH_NOTES].depth > depth;
	if (stack != sketch->stack || has_missed_end)
		sketch_merge_notes(sketch);
	sketch->stack = stack;
}

static bool has_depth(const struct sketch *sketch, uint32_t depth)
{
	return depth - sketch->first_depth < SKETCH_DEPTHS;
}

static bool continues_run(const struct sketch *sketch, const struct short_call *first, const struct short_call *note)
{
	bool follows = note->depth == first->depth && note->start_ns >= note[-1].start_ns;
	return follows && note->start_ns + note->elapsed_ns - first->start_ns < sketch->bars.grain_ns;
}

static void add_run(struct sketch *sketch, const struct short_call *first, const struct short_call *end)
{
	struct bar bar = {
		.start_ns = first->start_ns,
		.end_ns = end[-1].start_ns + end[-1].elapsed_ns,
		.strand = sketch->stack,
		.depth = first->depth,
	};
	if (end == first + 1 && first->is_plain) {
		bar.id = first->id;
		bar.duration_ns = first->duration_ns;
		bar.name = first->function;
		bar.is_folded = first->has_callees;
		bars_add(&sketch->bars, bar, (struct cursor){0});
		return;
	}
	bar.count = (uint64_t)(end - first);
	sketch->merging.bar = bar;
	for (const struct short_call *note = first; note < end; note++)
		merging_add_share(&sketch->merging, (struct name_share){note->elapsed_ns, note->function, BAR_OF_CALL});
	merging_end(&sketch->merging, &sketch->bars);
}

void sketch_merge_notes(struct sketch *sketch)
{
	const struct short_call *end = sketch->notes + (sketch->next - sketch->base);
	for (const struct short_call *first = sketch->notes, *note; first < end; first = note) {
		for (note = first + 1; note < end && continues_run(sketch, first, note);)
			note++;
		sketch->first_short_ns = MIN(sketch->first_short_ns, first->start_ns);
		sketch->last_short_ns = MAX(sketch->last_short_ns, note[-1].start_ns + note[-1].elapsed_ns);
		if (has_depth(sketch, first->depth))
			add_run(sketch, first, note);
	}
	// Every mark is now too old to count.
	sketch->base += SKETCH_NOTES;
	sketch->next = sketch->base;

	if (sketch->bars.all.count <= 4 * sketch->most)
		return;
	bars_fit(&sketch->bars, sketch->bars.grain_ns, sketch->most);
	sketch->most = MAX(sketch->most, sketch->bars.all.count);
}

void sketch_add_long(struct sketch *sketch, const struct call *call)
{
	sketch_merge_notes(sketch);
	if (!has_depth(sketch, call->depth))
		return;
	struct bars *bars = &sketch->bars;
	struct bar bar = {
		.start_ns = call->frame->start_ns,
		.end_ns = call->frame->start_ns + call->elapsed_ns,
		.id = call->id,
		.duration_ns = call->duration_ns,
		.strand = call->stack,
		.depth = call->depth,
		.name = call->function,
		.extra_offset = (uint32_t)bars->extra.count,
		.kind = call->inherited ? BAR_OF_INHERITED : BAR_OF_CALL,
		.outcome = call->outcome,
		.is_folded = !has_depth(sketch, call->depth + 1) && call->events != call->self_events,
	};
	payloads_pack(call->payloads, &bars->extra);
	bar.extra_size = (uint32_t)bars->extra.count - bar.extra_offset;
	VEC_PUSH(&bars->all, bar);
}
