// Reads the Go runtime's goroutines. The agent does so from inside, and the recorder from outside, with this same
// code. It calls no library.
#pragma once

#include "base/util.h"
#include "code/go/layout.h"

#define GO_MAX_LABELS_SIZE 1024
#define GO_SAMPLED_FRAMES 12

enum go_labels_format {
	GO_LABELS_UNKNOWN,
	GO_LABELS_MAP,
	GO_LABELS_LIST
};

// The runtime's own numbers. The others mean that it has not started.
enum go_status {
	GO_STATUS_RUNNABLE = 1,
	GO_STATUS_RUNNING = 2,
	GO_STATUS_SYSCALL = 3,
	GO_STATUS_WAITING = 4,
	GO_STATUS_DEAD = 6,
	GO_STATUS_COPYING_STACK = 8,
	GO_STATUS_PREEMPTED = 9,
	GO_STATUS_LEAKED = 10,
	GO_STATUS_SPARE = 11,   // dead, and kept for callbacks
	GO_STATUS_MASK = 0xfff, // above it is the collector's lock
};

// A `go` statement with arguments starts a wrapper. Where its callee is a variable, these loads, beginning with the
// wrapper's closure, lead to the callee's address.
struct go_indirect_start {
	uint64_t wrapper;
	uint32_t count;
	int32_t offsets[3];
};

// Follows a Go module's stubs, and is followed by its arrays in this order. Addresses are the file's.
struct go_tables {
	uint64_t bias;
	uint32_t runtime; // its number in the process, plus one; 0 for a plugin
	uint32_t tag;     // tells its points from other runtimes'; 0 for an executable
	struct go_layout layout;
	uint32_t labels_format;
	// The current g is this far from the thread pointer, or else as far as the word at `offset_slot` says.
	int64_t thread_offset;
	uint64_t offset_slot;
	uint32_t indirect_count; // struct go_indirect_start, by wrapper
	// A goroutine is recorded if it has one of the ids or start functions, and also all of the labels.
	uint32_t id_count, start_count; // uint64_t; the starts are sorted
	uint32_t labels_size;           // a key and a value, each with a NUL after it, and so on
	bool by_identity;
};

struct go_memory {
	// Returns false if the memory cannot be read.
	bool (*read)(struct go_memory *memory, uint64_t address, void *bytes, size_t size);
};

// Writes keys and values as above, as many as fit. Returns their size.
size_t go_read_labels(struct go_memory *memory, enum go_labels_format format, uint64_t labels,
		      char text[GO_MAX_LABELS_SIZE]);
