#include "model/task_table.h"

#include <assert.h>

struct runtime_task *task_table_find(const struct task_table *table, uint32_t process, uint64_t id)
{
	uint32_t index = map_get(&table->index_by_key, runtime_task_key(process, id));
	return index == NO_INDEX ? NULL : table->live.items[index];
}

struct runtime_task *task_table_add(struct task_table *table, uint32_t process, uint64_t id)
{
	struct runtime_task *task = NEW(struct runtime_task);
	*task = (struct runtime_task){
		.id = id,
		.process = process,
		.function = NO_INDEX,
		.creator = NO_INDEX,
		.reason = NO_INDEX,
		.thread = NO_INDEX,
	};
	map_put(&table->index_by_key, runtime_task_key(process, id), (uint32_t)table->live.count);
	VEC_PUSH(&table->live, task);
	return task;
}

void task_table_remove(struct task_table *table, struct runtime_task *task)
{
	uint64_t key = runtime_task_key(task->process, task->id);
	uint32_t index = map_get(&table->index_by_key, key);
	assert(index != NO_INDEX && table->live.items[index] == task);
	struct runtime_task *last = VEC_POP(&table->live);
	map_remove(&table->index_by_key, key);
	if (last != task) {
		table->live.items[index] = last;
		map_put(&table->index_by_key, runtime_task_key(last->process, last->id), index);
	}
	VEC_FREE(&task->labels);
	free(task);
}

void task_table_deinit(struct task_table *table)
{
	assert(!table->live.count);
	VEC_FREE(&table->live);
	map_deinit(&table->index_by_key);
}
