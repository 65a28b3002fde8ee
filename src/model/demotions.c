#include "model/demotions.h"

#include "model/frames.h"

static const uint64_t LASTING_NS = 2 * NS_PER_MS;

static uint64_t key_of(uint32_t process, uint32_t function)
{
	return (uint64_t)process << 32 | function;
}

bool demotions_include(struct walk *walk, const struct thread_state *thread, uint32_t function)
{
	const struct trace *trace = walk->trace;
	struct demotion_index *index = &walk->demotions;
	for (; index->known < trace->demotions.count; index->known++) {
		const struct trace_demotion *demotion = &trace->demotions.items[index->known];
		uint64_t key = key_of(demotion->process, demotion->function);
		if (map_get(&index->first_by_key, key) == NO_INDEX)
			map_put(&index->first_by_key, key, index->known);
	}
	uint32_t first = map_get(&index->first_by_key, key_of(trace_process_of(trace, thread->index), function));
	return first < thread->stack->demotions_seen;
}

// Until the stack's latest event. Its clock stands still before the window, where the calls keep their true starts.
static uint64_t age_ns(const struct thread_state *thread, const struct open_call *call)
{
	const struct stack *stack = thread->stack;
	if (stack->announced)
		return call->early_us * NS_PER_US + clock_span_ns(call->start, stack->now);
	bool is_from_checkpoint = call->id < 0;
	return is_from_checkpoint ? UINT64_MAX : thread->early_ns - MIN(call->start_ns, thread->early_ns);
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
		if (call->sp != cut_sp && !demotions_include(walk, thread, call->function))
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
