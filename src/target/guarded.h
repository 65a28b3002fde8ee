// The threads of a process whose system calls have guards, seen from outside. agent/guard.h gives the protocol.
#pragma once

#include "target/agent_link.h"
#include "target/arch.h"

struct guarded_thread {
	uint64_t area;
	uint32_t inner_tid; // as the process numbers it; 0 while the area is not in use
	bool in_syscall;
};

struct guarded_process {
	struct remote remote;
	struct agent_link agent;
	VEC(struct guarded_thread) threads; // one for each area, so each keeps its place
	uint64_t newest_area;
};

// Call guarded_deinit() whatever this returns.
struct error *guarded_init(struct guarded_process *process, pid_t pid, uint64_t agent_start);
void guarded_deinit(struct guarded_process *process);

// For a stopped thread that has just been given its area. The agent does this for those that it sees born.
struct error *guarded_introduce(const struct remote *remote, uint64_t area, pid_t tid, const struct cpu *cpu);

// Brings `threads` up to date, as a rule with one read. Returns false once the process has no working agent.
bool guarded_survey(struct guarded_process *process);
// These two write to the process, so nothing may withdraw weft from it meanwhile.
// If this returns true, the thread begins no guarded system call until it is released. Otherwise it is not held.
bool guarded_hold(const struct guarded_process *process, const struct guarded_thread *thread);
void guarded_release(const struct guarded_process *process, const struct guarded_thread *thread);
// Whether a thread that was held, and is now stopped, has come to a guard meanwhile.
bool guarded_is_waiting(const struct guarded_process *process, const struct guarded_thread *thread);
