#include "features/why/history.h"

#include "features/locks/records.h"

static uint32_t add_actor(struct history *history, uint32_t process, uint64_t task_id)
{
	VEC_PUSH(&history->actors, (struct actor){
					   .process = process,
					   .task_id = task_id,
					   .function = NO_INDEX,
					   .creator = NO_INDEX,
					   .parent = NO_INDEX,
					   .ended_ns = TIME_UNKNOWN,
				   });
	return (uint32_t)history->actors.count - 1;
}

static int compare_ids(const void *a, const void *b)
{
	return COMPARE(((const struct thread_with_id *)a)->id, ((const struct thread_with_id *)b)->id);
}

void history_init(struct history *history, struct trace *trace)
{
	*history = (struct history){.trace = trace};
	VEC_EACH(thread, &trace->threads) {
		uint32_t index = add_actor(history, thread->process, 0);
		VEC_PUSH(&history->threads_by_id, (struct thread_with_id){thread->tid, index});
		VEC_PUSH(&history->threads_by_id, (struct thread_with_id){trace_pid_of(trace, index), index});
	}
	VEC_SORT(&history->threads_by_id, compare_ids);
	VEC_EXTEND_TO(&history->handoffs, trace_locks(trace)->count);
	VEC_EXTEND_TO(&history->pauses, trace->processes.count);
}

#define FREE_EACH_AND_ALL(vectors)                                                                                     \
	do {                                                                                                           \
		VEC_EACH(vector, vectors)                                                                              \
			VEC_FREE(vector);                                                                              \
		VEC_FREE(vectors);                                                                                     \
	} while (0)

void history_deinit(struct history *history)
{
	VEC_EACH(actor, &history->actors) {
		VEC_FREE(&actor->spells);
		VEC_FREE(&actor->tenants);
		VEC_FREE(&actor->assists);
	}
	VEC_FREE(&history->actors);
	VEC_FREE(&history->threads_by_id);
	VEC_FREE(&history->transfers);
	FREE_EACH_AND_ALL(&history->channels);
	FREE_EACH_AND_ALL(&history->handoffs);
	FREE_EACH_AND_ALL(&history->cores);
	FREE_EACH_AND_ALL(&history->pauses);
	map_deinit(&history->actor_by_task);
	stack_table_deinit(&history->stacks);
}

uint32_t history_find_actor(const struct history *history, uint32_t process, struct task task)
{
	if (task.kind != TASK_KIND_RUNTIME)
		return (uint32_t)task.id;
	return map_get(&history->actor_by_task, runtime_task_key(process, task.id));
}

uint32_t history_actor(struct history *history, uint32_t process, struct task task)
{
	uint32_t actor = history_find_actor(history, process, task);
	if (actor == NO_INDEX) {
		// Only a damaged trace has a task with the id 0, which must not pass for a thread.
		actor = add_actor(history, process, task.id ? task.id : UINT64_MAX);
		map_put(&history->actor_by_task, runtime_task_key(process, task.id), actor);
	}
	return actor;
}

uint32_t history_tenant_at(const struct history *history, uint32_t actor, uint64_t time_ns)
{
	const tenure_vec *tenants = &history->actors.items[actor].tenants;
	size_t at = FIRST_ENDING_AFTER(tenants, time_ns);
	return at < tenants->count && tenants->items[at].start_ns <= time_ns ? tenants->items[at].actor : actor;
}

uint32_t history_thread_at(const struct history *history, uint32_t actor, uint64_t time_ns)
{
	const struct actor *who = &history->actors.items[actor];
	if (!who->task_id)
		return actor;
	for (size_t at = COUNT_UP_TO(who->spells.items, who->spells.count, start_ns, time_ns); at-- > 0;)
		if (who->spells.items[at].kind == SPELL_ON_THREAD)
			return who->spells.items[at].other;
	return NO_INDEX;
}
