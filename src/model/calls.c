// Takes a walk through the part of a trace that it needs.
#include "model/calls.h"

#include "model/checkpoint.h"
#include "model/chunks.h"
#include "model/parts.h"
#include "model/tasks.h"
#include "model/walk.h"

// Returns NULL to start at the beginning.
static const struct checkpoint_place *choose_checkpoint(const struct walk *walk)
{
	const struct trace *trace = walk->trace;
	const struct call_visitor *visitor = walk->visitor;
	if (!trace->checkpoints.count)
		return NULL;
	// Only from there can the calls that the snapshot cuts be told apart.
	if (trace->snapshot_cause)
		return trace->checkpoints.items;

	// A checkpoint holds stacks, and not how they came about.
	uint64_t from_ns = MAX(walk->from_ns, visitor->starts_from_ns);
	bool needs_history = visitor->on_event || (visitor->wants_beginnings && from_ns == walk->from_ns);
	if (needs_history || !from_ns)
		return NULL;
	size_t before = COUNT_UP_TO(trace->checkpoints.items, trace->checkpoints.count, time_ns, from_ns - 1);
	// Nor does it say how old a call is, which a demotion needs to know. One from the checkpoint before counts as
	// old.
	if (before && trace->demotions.count && trace->demotions.items->time_ns <= walk->to_ns)
		before--;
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
	VEC_EACH(known, &trace->tasks)
		if (!start || known->time_ns >= start->time_ns)
			tasks_meet(walk, known);
	walk->summary.duration_ns = start ? start->time_ns : 0;
	return start ? start->next_events : 0;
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

struct walk_summary calls_finish_walk(struct walk *walk)
{
	const struct trace *trace = walk->trace;
	struct call_visitor *visitor = walk->visitor;
	if (trace->snapshot_cause && !trace->damage)
		walk->summary.duration_ns = MAX(walk->summary.duration_ns, trace->end.duration_ns);
	walk->summary.stopped_early = visitor->done;
	walk_finish(walk);
	conclude(trace, &walk->summary);
	if (visitor->finish)
		visitor->finish(visitor, &walk->summary);
	return walk->summary;
}

struct walk_summary calls_walk(struct trace *trace, struct filter *filter, struct call_visitor *visitor)
{
	struct walk walk;
	walk_init(&walk, trace, filter, visitor);
	walk_apply_filter(&walk);
	// The calls that are open where a snapshot begins may not have been so at an earlier time.
	bool ends_before_start = filter->to_ns < trace->from_ns;
	size_t first = ends_before_start ? trace->event_chunks.count : seek(&walk);
	if (parts_are_possible(&walk))
		parts_walk(&walk);
	else
		walk_chunks(&walk, first, trace->event_chunks.count, NULL);
	return calls_finish_walk(&walk);
}

bool calls_yield_to_samples(const struct trace *trace, const struct walk_summary *summary)
{
	bool times_few_calls = trace->start.features & (RECORDED_BUDGET | RECORDED_COUNTS) || !summary->calls;
	return trace_has_samples(trace) && summary->samples && times_few_calls;
}

uint64_t calls_error_ns(const struct trace *trace, const struct filter *filter, uint64_t events)
{
	// Elapsed time is exact. Traces of format 1 keep the figure that they were released with.
	if (filter->raw && trace->version > 1)
		return 0;
	uint64_t each_ps = trace->start.probe_error_ps + (filter->raw ? trace->start.probe_cost_ps : 0);
	return (uint64_t)(((unsigned __int128)events * each_ps + 999) / 1000);
}
