// Where stack samples come from. The drain's lock is held for every call, so none may wait for long.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "features/python/layout.h"
#include "trace/format.h"
#include "unwind/frame.h"

// What it points to is good only while the consumer has it.
struct raw_sample {
	uint32_t pid, tid;  // as weft's PID namespace numbers them
	uint64_t time_ns;   // on weft's CLOCK_MONOTONIC
	uint64_t weight_ns; // the CPU time that it stands for
	bool in_kernel;

	struct unwind_frame frame; // in user code. Without a known program counter it has no stack
	const uint8_t *stack;      // a copy, from the stack pointer up
	size_t stack_size;
	const uint64_t *kernel_pcs; // innermost first
	size_t kernel_count;
	const uint64_t *python_words; // as features/python/layout.h describes them
	size_t python_word_count;

	uint64_t cost_ns; // to its thread
	bool is_spare;    // another sample stands for this time, unless it is in a system call that has a guard
};

// Part of a file that can be executed, or memory that belongs to no file.
struct raw_mapping {
	uint64_t start, end, file_offset;
	uint64_t inode, generation; // the second tells a new file from an old one with that inode; or 0
	const char *path;           // as in /proc/PID/maps
};

enum change_kind {
	CHANGE_BORN,   // a thread, or a process if `tid` is `pid`
	CHANGE_EXECED, // it has a `name`
	CHANGE_NAMED,
	CHANGE_MAPPED,
	CHANGE_ENDED, // a thread
	CHANGE_LOST,  // some changes, of any process
};

struct raw_change {
	enum change_kind kind;
	uint32_t pid, tid;
	uint32_t parent_pid, parent_tid; // for a birth
	uint64_t time_ns;
	const char *name;
	struct raw_mapping mapping;
};

struct sample_consumer {
	void (*take_sample)(struct sample_consumer *consumer, const struct raw_sample *sample);
	void (*take_change)(struct sample_consumer *consumer, const struct raw_change *change);
	// Optional: a sample of this thread was due, and ptrace could not take it.
	void (*take_refusal)(struct sample_consumer *consumer, uint32_t tid);
};

struct sampler_settings {
	uint32_t hz;         // in each thread's CPU time
	uint32_t stack_size; // the most that is worth copying, in bytes
};

struct sampler {
	enum sample_source source;
	uint32_t hz;
	uint64_t cost_ns; // of one sample, to its thread
	// If not, the consumer looks a process up in /proc when its samples come.
	bool reports_changes;
	bool needs_guards; // it may stop threads

	// Samples that were due and not taken: ptrace could not be used, or the thread reached a system call first.
	uint64_t refused, put_off;
	uint64_t left_native;         // those that it refused, and that perf took without their Python frames
	struct error *python_failure; // a late one of follow_python's, for whoever polls to take

	// From now on it samples this process and the threads that it gains, and its descendants if it reports changes.
	// It may have been watched already, before an exec. `inherited` says that it descends from one that was watched
	// at its birth.
	struct error *(*watch)(struct sampler *sampler, pid_t pid, uint64_t agent_start, bool inherited);
	// From now on, the samples of a process that it watches have Python's frames. With no layout, they have none.
	struct error *(*follow_python)(struct sampler *sampler, pid_t pid, uint64_t agent_start,
				       const struct python_layout *layout);
	// Hands over what has happened since the last time, in order of time within each process. Returns how many
	// samples were lost.
	uint64_t (*poll)(struct sampler *sampler, struct sample_consumer *consumer);
	void (*destroy)(struct sampler *sampler);
};
