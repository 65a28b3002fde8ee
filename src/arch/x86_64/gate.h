// What gate.S calls, and offers.
#pragma once

#include "arch/x86_64/locate.h"

uint64_t gate_serve(struct agent_thread *thread);
void gate_finish_parent(struct agent_thread *thread, struct agent_thread *child, long result);
void gate_finish_child(struct agent_thread *thread);
// Hides probes from the signal frame at `frame`, and sets the thread up to enter the program's handler.
void gate_dispatch_signal(struct agent_thread *thread, int signal, uint64_t frame);
// Undoes that, just before sigreturn. `sp` is the stack pointer at the system call.
void gate_restore_frame(struct agent_thread *thread, uint64_t sp);
// Finds the stub area that holds the address or, with `in_code`, that serves the code at it.
bool gate_find_area(uint64_t address, bool in_code, struct area_view *view);

// Where a signal found a thread, and what its handler was told.
struct interruption {
	uint64_t real_pc, real_sp, shown_pc, shown_sp;
};

// Returns false if the goroutine could not be resumed rightly from the shown place, and must run on instead.
bool gate_allow_preemption(struct agent_thread *thread, const struct interruption *interruption);
void gate_resume_preempted(struct agent_thread *thread);
_Noreturn void gate_exit_thread(_Atomic uint32_t *in_use, uint64_t status);
