// The live tasks of a trace's runtimes, by process and id.
#pragma once

#include "base/map.h"
#include "model/task.h"

// A zeroed one is empty.
struct task_table {
	VEC(struct runtime_task *) live;
	struct map index_by_key;
};

// NULL if there is none.
struct runtime_task *task_table_find(const struct task_table *table, uint32_t process, uint64_t id);
// Nothing more is known of the new one.
struct runtime_task *task_table_add(struct task_table *table, uint32_t process, uint64_t id);
// Frees the task, but not its stack. The last of `live` takes its place.
void task_table_remove(struct task_table *table, struct runtime_task *task);
// It must be empty.
void task_table_deinit(struct task_table *table);
