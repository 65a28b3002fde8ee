#include "analysis/stack_totals.h"

#include "features/locks/contention.h"
#include "features/sched/sleeps.h"
#include "model/stacks.h"

struct listener {
	union {
		struct wait_listener waits;
		struct sleep_listener sleeps;
	};
	struct samples *samples;
	const struct trace *trace;
	index_vec node_by_frame; // plus one
};

static uint32_t row_for(struct samples *samples, uint32_t node, uint32_t labels)
{
	uint64_t key = (uint64_t)labels << 32 | node;
	uint32_t row = map_get(&samples->row_by_key, key);
	if (row == NO_INDEX) {
		map_put(&samples->row_by_key, key, row = (uint32_t)samples->rows.count);
		VEC_PUSH(&samples->rows, (struct sample){node, labels});
	}
	return row;
}

static uint32_t labels_of(struct samples *samples, const struct event_context *now)
{
	return now->current && now->current->labels.count
		       ? string_table_add_bytes(&samples->label_sets, now->current->labels.items,
						now->current->labels.count)
		       : 0;
}

static uint32_t enter(struct call_visitor *visitor, const struct call *call)
{
	struct samples *samples = (struct samples *)visitor;
	uint32_t parent = call->tag == NO_INDEX ? NO_INDEX : samples->rows.items[call->tag].node;
	return row_for(samples, tree_child(&samples->stacks, parent, call->function, call->recursive),
		       call->task_id ? samples->labels_by_thread[call->thread] : 0);
}

static void leave(struct call_visitor *visitor, const struct call *call)
{
	struct samples *samples = (struct samples *)visitor;
	uint64_t *values = samples->rows.items[call->tag].values;
	values[SAMPLE_CALLS] += !call->inherited;
	values[SAMPLE_SELF_NS] += call->self_ns;
	values[SAMPLE_AWAY_NS] += call->duration_ns - call->self_ns;
	// A call that is hidden has its caller's tag.
	if (call->depth)
		samples->rows.items[call->frame[-1].tag].values[SAMPLE_AWAY_NS] -= call->duration_ns;
}

static void sight(struct call_visitor *visitor, const struct event_context *now)
{
	struct samples *samples = (struct samples *)visitor;
	samples->labels_by_thread[now->thread] = labels_of(samples, now);
}

static bool is_on_path(const struct tree *tree, uint32_t node, uint32_t function)
{
	while (node != NO_INDEX && tree->nodes.items[node].function != function)
		node = tree->nodes.items[node].parent;
	return node != NO_INDEX;
}

static void add_wait(struct listener *listener, const struct trace_frame *frames, uint32_t stack, uint32_t labels,
		     enum sample_value value, uint64_t ns)
{
	struct samples *samples = listener->samples;
	index_vec *nodes = &listener->node_by_frame;
	AUTO_VEC index_vec path = {0};
	VEC_EXTEND_TO(nodes, (size_t)stack + 1);
	for (uint32_t at = stack; at && !nodes->items[at]; at = frames[at - 1].caller)
		VEC_PUSH(&path, at);
	while (path.count) {
		uint32_t at = VEC_POP(&path);
		uint32_t parent = nodes->items[frames[at - 1].caller] - 1;
		uint32_t function = frames[at - 1].function;
		nodes->items[at] =
			tree_child(&samples->stacks, parent, function, is_on_path(&samples->stacks, parent, function)) +
			1;
	}
	uint32_t row = row_for(samples, nodes->items[stack] - 1, labels);
	samples->rows.items[row].values[value] += ns;
}

static uint32_t tag_wait(struct wait_listener *listener, const struct event_context *now)
{
	return labels_of(((struct listener *)listener)->samples, now);
}

static bool hear_wait(struct wait_listener *base, const struct lock_wait *wait)
{
	struct listener *listener = (struct listener *)base;
	if (listener->trace->locks.items[wait->lock - 1].kind < FIRST_IDLE_LOCK)
		add_wait(listener, listener->trace->frames.items, wait->stack, wait->tag, SAMPLE_LOCK_WAIT_NS,
			 wait->end_ns - MIN(wait->start_ns, wait->end_ns));
	return true;
}

static bool hear_sleep(struct sleep_listener *base, const struct sleeps *sleeps, const struct event_context *end,
		       const struct sleep_row *sleep)
{
	struct listener *listener = (struct listener *)base;
	add_wait(listener, sleeps->frames.items, sleep->key.stack, labels_of(listener->samples, end), SAMPLE_OFF_CPU_NS,
		 sleep->ns);
	return true;
}

void samples_init(struct samples *samples, struct trace *trace, struct filter *filter)
{
	*samples = (struct samples){
		.visitor = {.enter = enter, .leave = leave, .sight = trace->has_tasks ? sight : NULL},
		.labels_by_thread = NEW_ARRAY(uint32_t, trace->threads.count),
	};
	string_table_add(&samples->label_sets, "");
	samples->summary = calls_walk(trace, filter, &samples->visitor);
	struct listener listener = {.waits = {hear_wait, tag_wait}, samples, trace};
	if (trace->start.features & RECORDED_LOCKS) {
		AUTO(locks_deinit) struct locks locks;
		locks_init(&locks, trace, filter, &listener.waits);
	}
	if (trace->start.features & RECORDED_SCHED) {
		AUTO(sleeps_deinit) struct sleeps sleeps;
		listener.sleeps = (struct sleep_listener){hear_sleep};
		sleeps_init(&sleeps, trace, filter, &listener.sleeps);
	}
	VEC_FREE(&listener.node_by_frame);
}

void samples_deinit(struct samples *samples)
{
	tree_deinit(&samples->stacks);
	string_table_deinit(&samples->label_sets);
	VEC_FREE(&samples->rows);
	map_deinit(&samples->row_by_key);
	free(samples->labels_by_thread);
}
