// The threads and processes that a flight recorder's snapshots may refer to. A number is given out again once nothing
// in the window can refer to it, so neither the recorder nor its snapshots grow with history. The drain's lock is held.
//
// What has ended is first *forgotten* by the walks that follow the stacks. That leaves the segments that have been
// begun by then, and when those are dropped its number is free. Until the number is taken, snapshots keep the old
// record.
#pragma once

#include "model/live.h"
#include "trace/writer.h"

// As the kernel limits it, with the NUL.
#define THREAD_NAME_SIZE 16

struct roster_process {
	uint32_t pid, parent_pid;
	char *command;
	enum process_origin origin;
	uint32_t lives;      // its own, and those of its threads that have not ended
	uint32_t references; // the window's, and those of threads' records
};

struct roster_thread {
	uint32_t process, tid;
	char name[THREAD_NAME_SIZE];
};

struct forgotten {
	uint64_t segments_begun;
	uint32_t number;
	bool is_process;
};

struct roster {
	VEC(struct roster_process) processes;
	VEC(struct roster_thread) threads;
	index_vec ended_threads, ended_processes;
	VEC(struct forgotten) forgotten; // oldest first
	index_vec free_threads, free_processes;
	uint64_t added_bytes; // about what all its records so far have cost, here and in the walks
	size_t next_sweep;    // a count of ended threads and processes
};

void roster_deinit(struct roster *roster);

// These return the trace's number.
uint32_t roster_add_process(struct roster *roster, const struct trace_process *process);
uint32_t roster_add_thread(struct roster *roster, uint32_t process, uint32_t tid);
void roster_name_thread(struct roster *roster, uint32_t thread, const char *name);
// It takes one more roster_end_process() to end it.
void roster_hold_process(struct roster *roster, uint32_t process);
// No further event of it will be read.
void roster_end_thread(struct roster *roster, uint32_t thread);
// No further thread will be added to it.
void roster_end_process(struct roster *roster, uint32_t process);

// Whether enough has ended to be worth a sweep.
bool roster_needs_sweep(const struct roster *roster);
// Has the walks forget what has ended. They have had all its events. `preview` may be NULL.
void roster_sweep(struct roster *roster, struct live_walk *tracker, struct live_walk *preview, uint64_t segments_begun);
// Frees the numbers that only the first so many segments could refer to.
void roster_reclaim(struct roster *roster, uint64_t segments_dropped);

// Must come before any record that refers to a process or thread.
void roster_write(const struct roster *roster, struct trace_writer *writer);
