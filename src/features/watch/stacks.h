// What each thread and goroutine of a running process is doing now. Nothing is put into the process.
#pragma once

#include "features/why/wakes.h"
#include "target/live_stack.h"

struct task_stack {
	uint32_t tid;       // or 0 for a goroutine that has no thread
	uint64_t goroutine; // or 0
	char *name;         // of its thread, or NULL
	enum state state;
	const char *waits_in; // the system call, or the runtime's word; or NULL
	string_vec stack;     // outermost first
	bool is_whole;
	uint64_t sp;
};

struct process_stacks {
	VEC(struct task_stack) tasks;
	string_vec notices;
	uint64_t paused_ns;

	// The rest is private.
	struct remote remote;
	struct live_unwinder unwinder;
	VEC(struct binary *) binaries; // as the unwinder's modules
};

// Call process_stacks_deinit() whatever this returns.
struct error *process_stacks_take(struct process_stacks *stacks, pid_t pid);
void process_stacks_deinit(struct process_stacks *stacks);
