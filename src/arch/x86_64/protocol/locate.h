// Translates between a thread's place in probes and stubs and its place in the program's own code. The agent uses
// this for signals, and the recorder for threads that it has stopped. It calls no library.
#pragma once

#include "arch/x86_64/protocol/stub_area.h"
#include "protocol/state.h"

// The registers that probes change.
struct registers {
	uint64_t pc, sp, rax, rcx, rdx, rdi, rsi, r10, r11, flags;
};

// For any structure whose fields have the registers' own names.
#define REGISTERS_FROM(r)                                                                                              \
	((struct registers){(r)->rip, (r)->rsp, (r)->rax, (r)->rcx, (r)->rdx, (r)->rdi, (r)->rsi, (r)->r10, (r)->r11,  \
			    (r)->eflags})
#define REGISTERS_TO(r, from)                                                                                          \
	((r)->rip = (from).pc, (r)->rax = (from).rax, (r)->rcx = (from).rcx, (r)->rdx = (from).rdx,                    \
	 (r)->rdi = (from).rdi, (r)->rsi = (from).rsi, (r)->r10 = (from).r10, (r)->r11 = (from).r11,                   \
	 (r)->eflags = (from).flags)

// A stub area and its module's code, at their addresses in the traced process.
struct area_view {
	const struct stub_area_header *header; // where the caller can read the area
	uint64_t start, size, code_start, code_size;
};

// Where the program would be without probes.
struct place {
	uint64_t pc, sp;
	bool returning;   // `pc` is unknown here: it is the word under `sp`
	bool undoes_call; // the probe rides on a call that has been made, which a shadow stack remembers
	bool published;   // false if the thread's last event still has to be published
};

enum gate_exit {
	GATE_NOT_INSIDE,
	GATE_SERVED,  // pc is now the continuation
	GATE_UNSERVED // the same, but the agent has not seen the thunk yet
};

// Moves a thread that is on its way into or out of the agent's C code back to the stub that sent it.
enum gate_exit locate_leave_gate(const struct agent_header *agent, uint64_t agent_start,
				 const struct probe_state *probe, struct registers *registers);
// If the five `bytes` at `pc`, in the module's code, jump into the area, returns their destination; else `pc`.
uint64_t locate_through_patch(const struct area_view *area, uint64_t pc, const uint8_t *bytes);
// Moves a thread whose pc is in the area to the nearest point that needs nothing from `probe`, so that other probes
// may run before it resumes. Returns what the program should see meanwhile.
struct place locate_settle(const struct area_view *area, const struct probe_state *probe, enum gate_exit gate,
			   struct registers *registers);
// Where to resume a thread that is at `pc` in the module's code: there, unless the instruction has moved.
// With `entry_recorded`, it has passed the probes before that instruction.
uint64_t locate_in_stubs(const struct area_view *area, uint64_t pc, bool entry_recorded);
