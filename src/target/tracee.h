// Threads under ptrace. Only the thread that seized one may use it.
#pragma once

#include "target/arch.h"
#include "target/remote.h"

enum stop_kind {
	STOP_NONE,
	STOP_ENDED,
	STOP_INTERRUPTED, // by us, by job control, or at birth
	STOP_SIGNAL,
	STOP_SYSCALL_ENTRY,
	STOP_SYSCALL_EXIT,
	STOP_EXEC,
	STOP_SPAWN,
};

struct stop {
	enum stop_kind kind;
	pid_t tid;
	int signal;  // STOP_SIGNAL
	pid_t child; // STOP_SPAWN
};

// Adds the likely cause to an error that says that access was denied. Passes any other through.
struct error *tracee_explain_refusal(pid_t tid, struct error *error);
// Also asks the thread to stop. `options` are PTRACE_O_ flags.
struct error *tracee_seize(pid_t tid, unsigned options);
// `tid` 0 means any of this thread's tracees. The exit status of weft's own child is left for its parent to collect.
struct error *tracee_wait(pid_t tid, bool block, struct stop *stop);
// Runs to the next system call's entry or exit.
void tracee_step(pid_t tid, int signal);
// Delivers the signal, and stops again at once.
void tracee_pass_signal(pid_t tid, int signal);
// Waits for the stop that tracee_seize() asked for, passing on signals.
struct error *tracee_await_interrupt(pid_t tid);
void tracee_release(pid_t tid, int signal);

// A stopped thread that makes system calls for us. Whenever weft dies, the thread resumes unharmed.
struct borrowed_thread {
	struct caller caller;
	const struct remote *remote;
	pid_t tid;
	struct cpu cpu; // as it will resume
	uint64_t signal_mask, code_address;
	uint8_t covered[MAX_BORROWED_CODE_SIZE];
	bool in_use;
};

// `code_address` is room for MAX_BORROWED_CODE_SIZE executable bytes, from borrowed_code_room().
void borrowed_thread_init(struct borrowed_thread *thread, const struct remote *remote, pid_t tid,
			  uint64_t code_address);
// Puts the thread back as it was, still stopped. It may be used again, and then starts from its state at that time.
struct error *borrowed_thread_return(struct borrowed_thread *thread);
// Finds a return instruction that weft never changes and that stays mapped.
struct error *lasting_return_instruction(const struct remote *remote, const struct maps *maps, uint64_t *address);
struct error *borrowed_code_room(const struct remote *remote, const struct maps *maps, uint64_t *address);
