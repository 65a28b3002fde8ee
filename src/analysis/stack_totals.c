#include "analysis/stack_totals.h"

struct listener {
	struct wait_listener waits;
	struct samples *samples;
	index_vec node_by_frame[WAIT_LEVEL_COUNT]; // plus one
};

static uint32_t row_for(struct samples *samples, uint32_t node, uint32_t labels)
{
	uint64_t key = (uint64_t)labels << 32 | node;
	uint32_t row = map_get(&samples->row_by_key, key);
	if (row == NO_INDEX) {
		row = (uint32_t)samples->rows.count;
		map_put(&samples->row_by_key, key, row);
		VEC_PUSH(&samples->rows, (struct sample){node, labels});
	}
	return row;
}

static uint32_t labels_of(struct samples *samples, const struct runtime_task *task)
{
	if (!task || !task->labels.count)
		return 0;
	return string_table_add_bytes(&samples->label_sets, task->labels.items, task->labels.count);
}

static uint32_t enter(struct call_visitor *visitor, const struct call *call)
{
	struct samples *samples = (struct samples *)visitor;
	uint32_t parent = call->tag == NO_INDEX ? NO_INDEX : samples->rows.items[call->tag].node;
	uint32_t node = tree_call(&samples->stacks, parent, call);
	uint32_t labels = call->task.kind == TASK_KIND_RUNTIME ? samples->labels_by_thread[call->thread] : 0;
	return row_for(samples, node, labels);
}

static void leave(struct call_visitor *visitor, const struct call *call)
{
	struct samples *samples = (struct samples *)visitor;
	uint64_t *values = samples->rows.items[call->tag].values;
	values[SAMPLE_CALLS] += !call->inherited;
	values[SAMPLE_SELF_NS] += call->self_ns;
	values[SAMPLE_AWAY_NS] += call->duration_ns - call->self_ns;
	if (call->depth)
		samples->rows.items[call->caller_tag].values[SAMPLE_AWAY_NS] -= call->duration_ns;
}

static void on_event(struct call_visitor *visitor, const struct event_context *now)
{
	struct samples *samples = (struct samples *)visitor;
	samples->labels_by_thread[now->thread] = labels_of(samples, now->current);
}

static void add_cpu_sample(struct call_visitor *visitor, const struct cpu_sample *sample)
{
	struct samples *samples = (struct samples *)visitor;
	if (sample->function == NO_INDEX)
		return;
	uint32_t parent = sample->tag == NO_INDEX ? NO_INDEX : samples->rows.items[sample->tag].node;
	uint32_t node = tree_add_frames(&samples->stacks, parent, sample);
	uint32_t row = row_for(samples, node, labels_of(samples, sample->current));
	samples->rows.items[row].values[SAMPLE_CPU_COUNT]++;
	samples->rows.items[row].values[SAMPLE_CPU_NS] += sample->ns;
}

// Returns NO_INDEX for no stack. `nodes` remembers each frame's node, plus one.
static uint32_t node_of_stack(struct tree *tree, index_vec *nodes, struct wait_stack stack)
{
	AUTO_VEC index_vec new_frames = {0};
	VEC_EXTEND_TO(nodes, (size_t)stack.top + 1);
	for (uint32_t at = stack.top; at && !nodes->items[at]; at = stack.frames[at - 1].caller)
		VEC_PUSH(&new_frames, at);
	while (new_frames.count) {
		uint32_t at = VEC_POP(&new_frames);
		const struct trace_frame *frame = &stack.frames[at - 1];
		uint32_t parent = nodes->items[frame->caller] - 1;
		bool recursive = tree_is_on_path(tree, parent, frame->function);
		nodes->items[at] = tree_child(tree, parent, frame->function, recursive) + 1;
	}
	return nodes->items[stack.top] - 1;
}

static uint32_t tag_wait(struct wait_listener *listener, const struct event_context *now)
{
	return labels_of(((struct listener *)listener)->samples, now->current);
}

static bool hear_wait(struct wait_listener *base, const struct wait *wait)
{
	struct listener *listener = (struct listener *)base;
	struct samples *samples = listener->samples;
	enum wait_level level = wait->source->level;
	// Waiting for work is no contention, and shows as time off the CPU or away.
	if (level == WAIT_LEVEL_PROGRAM && wait->cause == WAIT_IDLE)
		return true;
	uint32_t node = node_of_stack(&samples->stacks, &listener->node_by_frame[level], wait->stack);
	uint32_t row = row_for(samples, node, wait->tag);
	samples->rows.items[row].values[SAMPLE_WAIT_NS + level] += wait->duration_ns;
	return true;
}

static void finish(struct call_visitor *visitor, const struct walk_summary *summary)
{
	((struct samples *)visitor)->summary = *summary;
}

void samples_init(struct samples *samples, struct trace *trace, struct filter *filter)
{
	*samples = (struct samples){
		.visitor = {.enter = enter,
			    .leave = leave,
			    .sample = add_cpu_sample,
			    .on_event = trace->has_tasks ? on_event : NULL,
			    .finish = finish},
		.stacks = {.trace = trace},
		.labels_by_thread = NEW_ARRAY(uint32_t, trace->threads.count),
	};
	string_table_add(&samples->label_sets, "");

	struct pass pass = {.trace = trace, .filter = filter};
	struct listener listener = {
		.waits = {.levels = SAMPLED_WAIT_LEVELS, .hear = hear_wait, .tag = tag_wait},
		.samples = samples,
	};
	AUTO(wait_feed_deinit) struct wait_feed feed;
	pass_add(&pass, &samples->visitor);
	wait_feed_init(&feed, &pass, &listener.waits);
	pass_run(&pass);
	for (enum wait_level level = 0; level < WAIT_LEVEL_COUNT; level++)
		VEC_FREE(&listener.node_by_frame[level]);
}

void samples_deinit(struct samples *samples)
{
	tree_deinit(&samples->stacks);
	string_table_deinit(&samples->label_sets);
	VEC_FREE(&samples->rows);
	map_deinit(&samples->row_by_key);
	free(samples->labels_by_thread);
}
