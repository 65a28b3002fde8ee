// The registers of a thread that ptrace has stopped. The architecture's folder implements this.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include "base/bytes.h"
#include "protocol/state.h"
#include "unwind/frame.h"

struct cpu {
	struct user_regs_struct registers;
};

struct error *cpu_get(pid_t tid, struct cpu *cpu);
struct error *cpu_set(pid_t tid, const struct cpu *cpu);
bool cpu_is_native(const struct cpu *cpu);
uint64_t cpu_pc(const struct cpu *cpu);
uint64_t cpu_sp(const struct cpu *cpu);
void cpu_unwind_frame(const struct cpu *cpu, struct unwind_frame *frame);
// The base of the storage that the C library keeps for the thread.
uint64_t cpu_thread_pointer(const struct cpu *cpu);
uint64_t cpu_thread_area(const struct cpu *cpu);
void cpu_set_thread_area(struct cpu *cpu, uint64_t address);

// -1 outside a system call.
long cpu_syscall_number(const struct cpu *cpu);
long cpu_syscall_result(const struct cpu *cpu);
// At the exit from a system call: whether a signal has cut it short, and the kernel may make it again.
bool cpu_may_restart(const struct cpu *cpu);
// Makes a call that a ptrace stop has cut short with EINTR, such as epoll_wait, start again.
void cpu_resume_interrupted_call(struct cpu *cpu);

enum {
	MAX_BORROWED_CODE_SIZE = 208
};

// Appends code that makes a system call and then resumes the thread as `cpu` and `signal_mask` describe it.
void cpu_borrowed_code(const struct cpu *cpu, uint64_t signal_mask, byte_vec *code);
// At the entry to a system call, makes it another.
void cpu_change_syscall(struct cpu *cpu, long number);
void cpu_change_first_argument(struct cpu *cpu, uint64_t value);
void cpu_prepare_syscall(struct cpu *cpu, uint64_t code_address, long number, const uint64_t arguments[6]);

enum stub_place {
	STUB_PLACE_UNKNOWN,
	STUB_PLACE_PROBE, // one that has left the stack as the program's next instruction will find it
	STUB_PLACE_MOVED, // an instruction of the program's own
};

// What is at `offset` in a stub area and, unless that is unknown, where it belongs in its module's code. `area` reads
// by offset.
enum stub_place stub_area_find_original(const struct unwind_memory *area, uint64_t offset, uint64_t *code_offset);

// A module's stubs, in the traced process and in a copy.
struct stub_map {
	const struct stub_area_entry *entry;
	const uint8_t *copy;
};

// Whether a copy that came from the process can be used without reading past its end.
bool stub_map_is_sound(struct stub_map map);
// Moves a thread that is at a displaced instruction to that instruction's stub.
void cpu_enter_stubs(struct cpu *cpu, struct stub_map map);
// Whether the thread is in a part of the agent that it must be left to finish.
bool cpu_is_busy_in_agent(const struct cpu *cpu, const struct agent_header *agent, uint64_t agent_start);
// Where the thread will be once it is out of the agent.
uint64_t cpu_heading(const struct cpu *cpu, const struct agent_header *agent, uint64_t agent_start,
		     const struct probe_state *probe);
#define CPU_JUMP_BYTES 8
// Where its next instruction, whose bytes are `code`, leads if it is a plain jump such as a patch; else its pc.
uint64_t cpu_jump_target(const struct cpu *cpu, const uint8_t code[CPU_JUMP_BYTES]);

// Moves it there, unless it may have to step back to restart a system call. Returns whether it did.
bool cpu_take_jump(struct cpu *cpu, uint64_t target);

struct departure {
	const struct agent_header *agent;
	uint64_t agent_start;
	const struct probe_state *probe;
	struct stub_map map; // the stubs that the thread is heading for; `entry` is NULL if there are none
	uint64_t heading;
	uint64_t return_instruction; // from cpu_find_return()
	bool has_shadow_stack;
};

// Whether the processor keeps a second copy of the stopped thread's return addresses, and checks them.
bool cpu_has_shadow_stack(pid_t tid);
// The offset of a plain return instruction in this code, or `size` if there is none.
size_t cpu_find_return(const uint8_t *code, size_t size);
// `settled` is a state that works while the code is patched and after; `original` only after. Returns false if the
// thread cannot be taken out of its stub: both states then need the stubs, which it will leave by itself.
bool cpu_leave_stubs(const struct cpu *cpu, const struct departure *departure, struct cpu *settled,
		     struct cpu *original);
