// Agent code: finds the process's Go runtimes, and the goroutine that a thread runs.
#pragma once

#include "agent/system.h"
#include "features/go/runtime.h"

// A goroutine's g, or 0, with the runtime whose layout it has.
struct go_task {
	const struct go_tables *runtime;
	uint64_t address;
};

// For a g that the runtime itself is about to use.
static inline uint64_t word_of(struct go_task task, uint32_t offset)
{
	return *(const uint64_t *)(task.address + offset);
}

#define FIELD_OF(task, field) word_of(task, (task).runtime->layout.field)

// The program's memory, where a read may fail.
struct own_memory {
	struct go_memory memory;
	uint64_t readable_page;
};

struct own_memory own_memory(void);
// 0 if it cannot be read.
uint64_t word_at(struct own_memory *own, uint64_t address);

// NULL in a process without Go.
const struct go_tables *first_runtime(void);
const struct go_tables *runtime_tagged(uint32_t tag);
// A plugin has tables of its own. Returns NULL outside Go code.
const struct go_tables *tables_at(uint64_t pc);

// The goroutine of this runtime that the thread runs, also while it is on a system stack.
struct go_task current_task_in(const struct go_tables *runtime);
struct go_task current_task(void);
// The goroutine of another runtime that is waiting for the C code on this thread, if any.
struct go_task outer_task(const struct go_tables *inner);
// Like its id in the trace, this tells it from other runtimes' goroutines, but it needs fewer bits.
uint64_t short_id_of(struct go_task task);
