// The processes and threads that are sampled, with or without probes. A *program* is a process from its birth or an
// exec to its next exec or its end, which is what a trace's process record stands for. The drain's lock is held.
#pragma once

#include "capture/stacks.h"
#include "capture/transcript.h"
#include "features/samples/stub_copy.h"

// A sample that has been unwound, and waits for its turn among its thread's events.
struct ready_sample {
	uint64_t time_ns, weight_ns;
	struct numbered_sample stack;
	uint32_t flags;
};

struct sampled_thread {
	struct program *program;
	uint32_t tid;
	char name[THREAD_NAME_SIZE];
	uint64_t ended_ns; // or 0. This and the samples' times are the trace's

	VEC(struct ready_sample) ready; // in order of time
	size_t written;                 // of those
	uint32_t waiting;               // samples that are not ready

	bool has_stream; // of events from probes, which its samples are merged into
	// For its samples while it has none; NULL until it has a record.
	struct thread_transcript *transcript;
};

enum probe_stage {
	PROBES_NONE,
	PROBES_COMING, // weft is setting them up, in a program that was not sampled before
	PROBES_LIVE,
	PROBES_GONE,
};

struct program {
	uint32_t pid, parent_pid;
	uint32_t number;   // the trace's, or NO_INDEX until it has a record
	bool is_successor; // an earlier program of its process has one
	bool is_inherited; // the sampler reported its birth, and so follows it already
	bool has_samples;
	char *command; // or NULL, until it is known
	char *path;    // of its file; or NULL

	struct space *space;
	struct stub_copy stubs;
	enum probe_stage probes;
	const struct code_views *code;      // from when the sampler watches it, for as long as it has a pool; or NULL
	const struct python_layout *python; // that the sampler has been told of; or NULL
	bool has_pool;                      // of its own, which the drain still reads
	bool is_left;                       // the recording is over for it
	bool has_ended;
	VEC(struct sampled_thread *) threads;
	uint32_t living;                     // of those
	VEC(struct known_module *) suspects; // unpatched, unless it was only on its way to getting probes

	// For one whose changes are not reported, or have been lost
	bool is_stale;
	uint64_t file_inode, checked_poll, next_reading_ns;

	uint64_t first_poll; // in which it was heard of
};

struct programs {
	struct sink *sink;
	bool hears_of_changes, has_lost_changes;
	uint64_t polls, swept_ns;
	uint64_t reported_ends;    // of threads
	size_t lingering;          // threads that had ended by the last tidying, and still had samples to write
	VEC(struct program *) all; // oldest first
	struct registry by_pid, by_number, threads_by_tid, files;
};

void programs_deinit(struct programs *programs);
void programs_apply(struct programs *programs, const struct raw_change *change);
// The sample's thread, with a program whose space is up to date as far as the sample needs; or NULL.
struct sampled_thread *programs_find_sampled(struct programs *programs, const struct raw_sample *sample);
// Control is about to give a process probes, and the sampler has just been polled. Returns the program, with a record.
struct program *programs_claim(struct programs *programs, const struct trace_process *process);
// Likewise for a thread that has begun a stream.
struct sampled_thread *programs_claim_thread(struct programs *programs, struct program *program, uint32_t tid);
// Gives the program a record, unless its command is about to be known. Returns whether it has one.
bool programs_record(struct programs *programs, struct program *program);
void programs_end(struct programs *programs, struct program *program, uint64_t time_ns);
// Forgets what has ended and has nothing left to write. Every stream that has begun by now has been claimed.
void programs_tidy(struct programs *programs);

// From CLOCK_MONOTONIC. It is never 0.
static inline uint64_t programs_time_ns(const struct programs *programs, uint64_t kernel_ns)
{
	uint64_t origin_ns = programs->sink->clock.origin.ns;
	return kernel_ns > origin_ns ? kernel_ns - origin_ns : 1;
}
