#include "model/carry.h"

void carry_note_end(struct walk *walk, const struct thread_state *thread, const struct open_call *call,
		    enum outcome outcome, struct pace pace)
{
	if (pace.now == BEFORE_PART)
		walk_give_up(walk, "a call ended before its part");
	walk->stacks.open_counts[call->function]--;
	thread->stack->carried--;
	VEC_PUSH(&thread->stack->carry->endings, (struct ending){
							 .call = *call,
							 .pace = pace,
							 .task_id = thread->task_id,
							 .thread = thread->index,
							 .outcome = (uint8_t)outcome,
						 });
}

bool carry_note_swap(struct walk *walk, struct stack *left, struct stack *next, struct moment moment)
{
	if (moment.time_ns == BEFORE_PART)
		walk_give_up(walk, "a stack was left before its part");
	if (left->carry)
		left->carry->away = false;
	if (!next || !next->carry || !next->carry->away)
		return false;
	next->carry->away = false;
	next->carry->resumed = true;
	next->carry->resumption = moment;
	return true;
}
