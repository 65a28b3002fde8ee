#include "model/demotions.h"

#include "model/frames.h"

static const uint64_t LASTING_NS = 2 * NS_PER_MS;

static uint64_t key_of(uint32_t process, uint32_t function)
{
	return (uint64_t)process << 32 | function;
}

static void extend_index(struct walk *walk, size_t count)
{
	struct demotion_index *index = &walk->demotions;
	while (index->earlier.count < count) {
		uint32_t at = (uint32_t)index->earlier.count;
		const struct trace_demotion *change = &walk->trace->demotions.items[at];
		uint64_t key = key_of(change->process, change->function);
		uint32_t earlier = map_get(&index->latest_by_key, key);
		bool was_demoted = earlier != NO_INDEX && walk->trace->demotions.items[earlier].to != DEMOTED_NOT;
		VEC_PUSH(&index->earlier, earlier);
		if (was_demoted != (change->to != DEMOTED_NOT))
			map_put(&index->latest_by_key, key, at);
	}
}

// Of the trace's first `seen` changes, the last that began or ended the timing of the function; or NULL.
static const struct trace_demotion *latest_change(struct walk *walk, uint32_t thread, uint32_t function, size_t seen)
{
	extend_index(walk, seen);
	const struct demotion_index *index = &walk->demotions;
	uint32_t at = map_get(&index->latest_by_key, key_of(trace_process_of(walk->trace, thread), function));
	while (at != NO_INDEX && at >= seen)
		at = index->earlier.items[at];
	return at == NO_INDEX ? NULL : &walk->trace->demotions.items[at];
}

bool demotions_include(struct walk *walk, const struct thread_state *thread, uint32_t function)
{
	const struct trace_demotion *change =
		latest_change(walk, thread->index, function, thread->stack->demotions_seen);
	return change && change->to != DEMOTED_NOT;
}

// A call that was open before a promotion was so all through the demotion before that, and may have ended unseen.
static bool predates_promotion(const struct walk *walk, const struct open_call *call,
			       const struct trace_demotion *change)
{
	bool is_from_checkpoint = call->id < 0;
	uint64_t open_since_ns = is_from_checkpoint ? walk->checkpoint_ns : call->start_ns;
	return change && change->to == DEMOTED_NOT && open_since_ns < change->time_ns;
}

static bool may_have_ended_unseen(struct walk *walk, const struct thread_state *thread, const struct open_call *call)
{
	const struct trace_demotion *change =
		latest_change(walk, thread->index, call->function, thread->stack->demotions_seen);
	return change && (change->to != DEMOTED_NOT || predates_promotion(walk, call, change));
}

void demotions_flag_interrupted(struct walk *walk, const placed_stack_vec *stacks)
{
	size_t count = walk->trace->demotions.count;
	VEC_EACH(placed, stacks) {
		struct stack *stack = placed->stack;
		if (!demotions_are_pending(walk, stack))
			continue;
		bool is_on_thread = placed->place == PLACE_THREAD || placed->place == PLACE_SCHEDULER;
		uint32_t thread = is_on_thread ? (uint32_t)placed->key : stack->left.thread;
		VEC_EACH(call, &stack->calls)
			call->spans_loss |=
				predates_promotion(walk, call, latest_change(walk, thread, call->function, count));
	}
}

void demotions_deinit(struct demotion_index *index)
{
	map_deinit(&index->latest_by_key);
	VEC_FREE(&index->earlier);
}

// Until the stack's latest event. Its clock stands still before the window, where the calls keep their true starts.
static uint64_t age_ns(const struct thread_state *thread, const struct open_call *call)
{
	const struct stack *stack = thread->stack;
	if (stack->announced)
		return call->early_us * NS_PER_US + clock_span_ns(call->start, stack->now);
	bool is_from_checkpoint = call->id < 0;
	return is_from_checkpoint ? UINT64_MAX : frames_early_age_ns(stack, call, thread->early_ns);
}

void demotions_apply(struct walk *walk, struct thread_state *thread, uint64_t time_ns)
{
	struct stack *stack = thread->stack;
	size_t seen = COUNT_UP_TO(walk->trace->demotions.items, walk->trace->demotions.count, time_ns, time_ns);
	if (seen <= stack->demotions_seen)
		return;
	stack->demotions_seen = (uint32_t)seen;
	uint32_t cut_sp = 0;
	for (size_t i = stack->calls.count; i-- > stack->floor;) {
		struct open_call *call = &stack->calls.items[i];
		// A function that has tail-called it was to end with it.
		if (call->sp != cut_sp && !may_have_ended_unseen(walk, thread, call))
			continue;
		cut_sp = call->sp;
		call->spans_loss = true;
		// One that has lasted is a main loop, and is taken to go on until some event shows that its frame is
		// gone.
		if (age_ns(thread, call) > LASTING_NS)
			continue;
		if (i + 1 == stack->calls.count)
			frames_close_to(walk, thread, i, OUTCOME_ESTIMATED);
		else
			call->sp = call[1].sp;
	}
}
