// Turns a Go runtime's points into a trace's events.
//
// A goroutine's stack moves, and its calls continue on the thread's system stack, in C or in the runtime. So from
// here on stack pointers are shifted, to look as if each goroutine had one stack that stays where it is.
#pragma once

#include "capture/code_views.h"
#include "capture/sink.h"
#include "code/go/module.h"

// Go code that C has called.
struct go_callback {
	uint64_t id, outer_id;
	uint64_t depth;  // on the goroutine's own stack, where it began
	uint32_t offset; // the room that the C frames before it take
	uint32_t outer_shift;
};

struct go_thread {
	uint64_t id;    // of the goroutine that it runs, or 0
	uint32_t shift; // added to its stack pointers
	bool on_system_stack;
	uint32_t left_at; // the goroutine's shifted stack pointer meanwhile
	VEC(struct go_callback) callbacks;
};

struct raw_point {
	uint32_t id, sp;
	const uint64_t *values;
	size_t count;
};

struct point_event {
	uint32_t kind, detail;
	uint32_t sp; // shifted; given as that of the thread's last event
	uint64_t value;
	byte_vec *more; // for a kind that has more; given empty
};

// Returns false if the point makes no sense.
bool go_translate(struct sink *sink, const struct code_views *code, struct go_thread *thread, struct raw_point point,
		  struct point_event *event);

// These serve for goroutines that were there before the recording too.
enum task_state go_state_of(uint64_t status);
// The trace's number for its text, plus one; or 0.
uint32_t go_wait_reason(struct sink *sink, const struct go_module *go, uint64_t reason);
// Like sink_function_at(), but it sees through the wrappers that goroutines start with.
uint32_t go_start_number(struct sink *sink, const struct code_views *code, uint64_t pc);
// Appends the whole labels in `text`, in order of their keys.
void go_append_labels(byte_vec *out, const char *text, size_t size);
