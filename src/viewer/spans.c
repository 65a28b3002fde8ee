#include "viewer/spans.h"

#include "present/scene_play.h"
#include "viewer/calls.h"

enum {
	SPANS_IN_LEAF = 1 << 12,
	// Spans whose lengths differ by so many doublings are kept apart, or one long span would make its tile touch
	// many windows.
	DOUBLINGS_PER_CLASS = 4,
	CLASSES = 64 / DOUBLINGS_PER_CLASS,
};

struct length_class {
	struct pyramid pyramid;
	struct bars leaf;
};

struct span_keeper {
	struct scene_sink sink;
	struct viewer *viewer;
	struct length_class classes[CLASSES];
	address_vec work_ns; // by track. One that has only sleeps wraps around
	byte_vec extra;
};

static void end_leaf(struct viewer *viewer, struct length_class *class)
{
	uint64_t first_ns = UINT64_MAX;
	uint64_t last_ns = 0;
	VEC_EACH(bar, &class->leaf.all) {
		first_ns = MIN(first_ns, bar->start_ns);
		last_ns = MAX(last_ns, bar->end_ns);
	}
	viewer->facts.first_ns = MIN(viewer->facts.first_ns, first_ns);
	viewer->facts.last_ns = MAX(viewer->facts.last_ns, last_ns);
	viewer->facts.spans += class->leaf.all.count;
	pyramid_add(&class->pyramid, tile_store(viewer->store, &class->leaf, first_ns, last_ns), &class->leaf);
	class->leaf.all.count = class->leaf.extra.count = 0;
}

static struct cursor pack_extra(struct span_keeper *keeper, const struct span *span)
{
	byte_vec *extra = &keeper->extra;
	AUTO_FREE char *note = span->call ? call_note(keeper->viewer->index.trace, span->call, true) : NULL;
	extra->count = 0;
	bytes_uleb(extra, span->stack);
	bytes_uleb(extra, span->waker);
	bytes_sleb(extra, span->waker ? (int64_t)(span->woken_ns - span->end_ns) : 0);
	bytes_uleb(extra, span->task_id);
	bytes_string(extra, note ? note : "");
	return cursor_over(extra->items, extra->count);
}

struct span_extra span_extra_read(struct cursor in, const struct bar *bar)
{
	struct span_extra extra = {.stack = (uint32_t)cursor_uleb(&in)};
	extra.waker = (uint32_t)cursor_uleb(&in);
	extra.woken_ns = bar->end_ns + (uint64_t)cursor_sleb(&in);
	extra.task_id = cursor_uleb(&in);
	extra.note = cursor_string(&in);
	return extra;
}

static void add_span(struct scene_sink *sink, const struct span *span)
{
	struct span_keeper *keeper = (struct span_keeper *)sink;
	uint64_t length_ns = span->end_ns - span->start_ns;
	VEC_EXTEND_TO(&keeper->work_ns, (size_t)span->track + 1);
	if (span->kind == SPAN_RUNNING || span->kind == SPAN_SAMPLE)
		keeper->work_ns.items[span->track] += length_ns;
	if (span->kind == SPAN_OFF_CPU)
		keeper->work_ns.items[span->track] -= length_ns;

	struct length_class *class = &keeper->classes[(63 - __builtin_clzll(length_ns | 1)) / DOUBLINGS_PER_CLASS];
	struct bar bar = {
		.start_ns = span->start_ns,
		.end_ns = span->end_ns,
		.duration_ns = length_ns,
		.strand = span->track,
		.name = span->name,
		.kind = span->kind,
	};
	bars_add(&class->leaf, bar, pack_extra(keeper, span));
	if (class->leaf.all.count == SPANS_IN_LEAF)
		end_leaf(keeper->viewer, class);
}

address_vec spans_store(struct viewer *viewer, struct scene *scene)
{
	struct span_keeper keeper = {.sink = {.end = add_span}, .viewer = viewer};
	for (size_t i = 0; i < CLASSES; i++)
		keeper.classes[i].pyramid = (struct pyramid){.store = viewer->store, .tiles = &viewer->tiles};
	scene->skips_calls = true;
	scene->summary = viewer->index.facts.summary;
	scene_play(scene, &keeper.sink);
	for (size_t i = 0; i < CLASSES; i++) {
		if (keeper.classes[i].leaf.all.count)
			end_leaf(viewer, &keeper.classes[i]);
		bars_deinit(&keeper.classes[i].leaf);
		pyramid_deinit(&keeper.classes[i].pyramid);
	}
	VEC_FREE(&keeper.extra);
	return keeper.work_ns;
}
