// One process that is sampled with ptrace: when to look at it, and which of its threads are on a CPU.
//
// The looks come at random, as a Poisson process, and each stands for the mean time between them. So the rate can fall
// while the process is idle, and no share is biased by that.
#pragma once

#include "features/python/remote_walk.h"
#include "target/guarded.h"

struct subject_thread {
	uint32_t inner_tid;
	pid_t tid;                  // weft's number for it, or 0
	uint64_t ran_ns, queued_ns; // as the scheduler had counted them at `counted_ns`
	uint64_t counted_ns;
	double cpu_share; // of the time for which it lately wanted one
	uint64_t owed_ns; // what its samples that were put off stood for
};

struct subject {
	struct thread_areas process;
	VEC(struct subject_thread) threads; // beside the process's
	uint64_t due_ns, mean_ns;           // of the next look
	struct python_walker python;
	uint32_t idle_looks;
	unsigned short random[3];
};

// Call subject_destroy() whatever this returns.
struct error *subject_create(pid_t pid, uint64_t agent_start, struct subject **out);
void subject_destroy(struct subject *subject);

// Begins a look. Returns false once the process has ended or has been left.
bool subject_survey(struct subject *subject);
// Whether the thread at that place is to be sampled in this look. One that shares a CPU is chosen less often.
bool subject_chooses(struct subject *subject, size_t index, uint64_t now_ns);
// For a thread that is held. While it is under ptrace, the kernel would not drop the SIGCHLD of a child of its own that
// the program ignores, and would break into another thread's system call with it.
bool subject_may_get_child_signal(const struct subject *subject, size_t index);
// Ends the look, and sets the time of the next.
void subject_schedule(struct subject *subject, uint64_t period_ns, uint64_t now_ns);
