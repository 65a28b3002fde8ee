// A module's stub area: this header, the shared probe bodies, every function's stubs, and then the runs that map
// stubs back to the module's code.
#pragma once

// A thunk is `movl $continuation, %gs:site; jmp body`, then a byte to add to the stack pointer, then the slot's word.
// For a point, the byte is instead the size of its values' slots.
#define THUNK_SIZE 22
#define THUNK_JUMP_BACK 10 // from the continuation back to the jump
#define THUNK_ADJUST_BACK 5
#define THUNK_WORD_BACK 4
// With the user's values, the byte is their size plus these. A recipe's address is then the site's captured value.
#define THUNK_HAS_VALUES 1
#define THUNK_HAS_RECIPE 2

#define JUMP_SIZE 5
#define SHORT_JUMP_SIZE 2
#define SYSCALL_SIZE 2
#define SPILL_SIZE 9
#define SHIFT_SIZE 5 // of a RUN_SHIFT's first instruction, whose last byte is the distance
// Offsets in a RUN_COUNT: the way for a thread with no page of counters, and the end of its thunk; the usual way, and
// past its test for a page, its spill of rax, and its store; the end.
#define COUNT_NO_PAGE 2
#define COUNT_SERVED 33
#define COUNT_USUAL 35
#define COUNT_TESTED 55
#define COUNT_SPILLED 64
#define COUNT_STORED 82
#define COUNT_SIZE 100
// Offsets in a RUN_GUARD: past the spills of the three registers, and of the flags.
#define GUARD_SPILLED 27
#define GUARD_BEGUN 40
#define LOCK_CONTEXT_FACTOR 0x61c88647
#define GLUE_DEPTH 6 // the calls that one glue sample makes

#ifndef __ASSEMBLER__
#include "base/util.h"

enum body {
	BODY_EVENT,
	BODY_CALLED, // these two add the thunk's byte to the stack pointer
	BODY_ROOT,
	BODY_TALLY,
	BODY_TAIL,
	BODY_VALUE,          // entered with rax already spilled, and the captured value in it
	BODY_SWITCH,         // the same, for a change of stacks
	BODY_SUSPEND,        // and for one that keeps the old stack
	BODY_RELOAD,         // entered likewise, and does nothing
	BODY_POINT,          // entered likewise, with the values in the thread's area
	BODY_SINGLE,         // the same, for one value
	BODY_VALUED,         // the same, for the user's
	BODY_LOCK,           // entered likewise, at the entry of a function that takes a lock
	BODY_BEFORE_SYSCALL, // these two are entered likewise, and visit the agent only as often as a budget allows
	BODY_AFTER_SYSCALL,
	BODY_SYSCALL,
	BODY_GUARD,
	BODY_GUARDED_SYSCALL, // both of those
	BODY_BARRIER,
	BODY_SERVICE,
	BODY_RETURN, // these two have no thunk, and end with the function's own return
	BODY_SILENT_RETURN,
	BODY_COUNT,
	BODY_NONE,
};

struct body_offsets {
	uint32_t start;
	uint32_t spilled;   // from here, rax, rcx and rdx are in the thread's area
	uint32_t committed; // from here to `end`, the event has been written
	uint32_t end;
	uint32_t limit; // between `end` and here is the way to the agent
};

struct stub_area_header {
	uint32_t runs, run_count; // one more run follows, to end the last
	uint32_t bare_return;     // where BODY_RETURN continues after a visit to the agent
	uint32_t bodies_end;
	struct body_offsets bodies[BODY_COUNT];
};

enum run_kind {
	RUN_COPY,     // instructions at the same distances as in the original
	RUN_PROBED,   // a thunk, then such a copy
	RUN_CAPTURE,  // a thunk that first spills rax, and loads values through it
	RUN_CALLED,   // a thunk reached by the original call, whose return address is already pushed
	RUN_COUNT,    // adds to a counter, or else takes a thunk of its own
	RUN_DISPATCH, // spills rax and rcx, and then picks where to go on, as for a table jump
	RUN_GUARD,    // the same with rdx and the flags. It can be begun again at any point
	RUN_SHIFT,    // around the points at a leading call: moves the stack pointer up to the entry's, or back down
};

// Runs are sorted by both offsets.
struct run {
	uint64_t stub_offset : 30;
	uint64_t code_offset : 30;
	uint64_t kind : 3;
	uint64_t continued : 1; // no jump ends this run, because the next one holds the next instruction
};

#define RUN_OFFSET_MASK ((1U << 30) - 1)
#endif
