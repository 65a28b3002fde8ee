#include "features/why/stalls.h"

#include "model/cuts.h"
#include "present/stacks.h"

struct search {
	struct call_visitor visitor;
	struct trace *trace;
	const struct question *question;
	uint64_t least_ns;
	struct found_call *best; // for each stall; one with no duration is none
};

static uint64_t length_of(const struct stall *stall)
{
	return stall->to_ns - stall->from_ns;
}

static bool covers(const struct trace *trace, const struct found_call *call, const struct stall *stall)
{
	bool is_same_process = trace_process_of(trace, call->thread) == trace_process_of(trace, stall->thread);
	if (call->task_id != stall->task_id || (call->task_id ? !is_same_process : call->thread != stall->thread))
		return false;
	uint64_t from_ns = MAX(call->start_ns, stall->from_ns);
	// A parked task's calls end where it was last seen.
	uint64_t to_ns = call->outcome == OUTCOME_UNFINISHED ? stall->to_ns
							     : MIN(call->start_ns + call->duration_ns, stall->to_ns);
	return from_ns < to_ns && to_ns - from_ns >= length_of(stall) / 5 * 4;
}

static bool fits(const struct found_call *call, const struct stall *stall)
{
	uint64_t margin_ns = length_of(stall) / 4;
	bool ends_with_it = stall->goes_on || (call->outcome != OUTCOME_UNFINISHED &&
					       call->start_ns + call->duration_ns <= stall->to_ns + margin_ns);
	return call->start_ns + margin_ns >= stall->from_ns && ends_with_it;
}

// Calls end from the inside out. Of those that fit the outermost wins, or failing that the innermost of the rest.
static bool is_better(struct trace *trace, const struct found_call *outer, const struct found_call *inner,
		      const struct stall *stall)
{
	if (!inner->duration_ns || outer->function == stall->function)
		return !inner->duration_ns || inner->function != stall->function;
	if (inner->function == stall->function)
		return false;
	bool inner_is_vague =
		trace_function_is_nameless(trace, inner->function) || !stack_function_is_own(trace, inner->function);
	bool outer_is_vague =
		trace_function_is_nameless(trace, outer->function) || !stack_function_is_own(trace, outer->function);
	return fits(outer, stall) && (inner_is_vague || !outer_is_vague);
}

static void see_call(struct call_visitor *visitor, const struct call *call)
{
	struct search *search = (struct search *)visitor;
	bool may_be_longer = call->outcome == OUTCOME_UNFINISHED || cut_has_id(search->trace, call->id);
	if (call->elapsed_ns < search->least_ns && !may_be_longer)
		return;
	struct found_call found = found_call_of(search->trace, call);
	found.duration_ns = MAX(found.duration_ns, 1);
	for (uint32_t i = 0; i < search->question->stall_count; i++) {
		const struct stall *stall = &search->question->stalls[i];
		if (covers(search->trace, &found, stall) && is_better(search->trace, &found, &search->best[i], stall))
			search->best[i] = found;
	}
}

static struct found_call cut_to(struct found_call call, const struct stall *stall)
{
	call.is_part = !fits(&call, stall);
	if (!call.is_part && !stall->goes_on)
		return call;
	if (call.is_part) {
		call.start_ns = stall->from_ns;
		call.outcome = stall->goes_on ? OUTCOME_UNFINISHED : OUTCOME_RETURNED;
		call.began_earlier = false;
	}
	call.duration_ns = call.corrected_ns = stall->to_ns - call.start_ns;
	return call;
}

static int compare_calls(const void *left, const void *right)
{
	const struct found_call *a = left, *b = right;
	return a->duration_ns != b->duration_ns ? COMPARE(b->duration_ns, a->duration_ns) : COMPARE(a->stall, b->stall);
}

found_call_vec stalls_find_calls(struct trace *trace, const struct question *question)
{
	AUTO_FREE struct found_call *best = NEW_ARRAY(struct found_call, question->stall_count);
	struct search search = {.visitor = {.leave = see_call},
				.trace = trace,
				.question = question,
				.least_ns = UINT64_MAX,
				.best = best};
	for (size_t i = 0; i < question->stall_count; i++)
		search.least_ns = MIN(search.least_ns, length_of(&question->stalls[i]) / 2);
	calls_walk(trace, &FILTER_EVERYTHING, &search.visitor);

	found_call_vec calls = {0};
	for (uint32_t i = 0; i < question->stall_count; i++) {
		best[i].stall = i;
		if (best[i].duration_ns)
			VEC_PUSH(&calls, cut_to(best[i], &question->stalls[i]));
	}
	VEC_SORT(&calls, compare_calls);
	return calls;
}
