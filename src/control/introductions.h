// Tells the trace what the threads of a running process were doing as weft attached: their open calls, and the system
// calls that they slept in.
#pragma once

#include "control/process.h"
#include "target/live_stack.h"

// A thread that is to go on with a system call, in a stub and past the probes that come before the call.
struct found_sleeper {
	const struct process *process;
	pid_t tid;
	uint64_t area, thread_pointer, ticks;
	uint32_t syscall;
	struct unwind_frame registers;
	const struct live_stack *stack;
	slot_vec *slots; // of its introduction
};

// At the first pause. After one, the kernel goes on with some calls under another number.
void introductions_prepare(struct process *process, const struct freeze *freeze);
// At the second, once the probes are live.
struct error *introductions_make(struct process *process, const struct freeze *freeze);
