// The start of a thread's private area, which the GS base points to. Probes keep here what they would otherwise
// push, because Go and red zones leave them no stack.
#pragma once

#define PROBE_RAX 0
#define PROBE_RCX 8
#define PROBE_RDX 16
#define PROBE_SITE 24
#define PROBE_RESUME 32
#define PROBE_CURSOR 40
#define PROBE_BLOCK 48
#define PROBE_VALUE 56
#define PROBE_GATE 64
#define PROBE_SELF 72
#define PROBE_MASK 80
#define PROBE_RDI 88
#define PROBE_RSI 96
#define PROBE_R10 104
#define PROBE_R11 112
#define PROBE_R8 120
#define PROBE_R9 128
#define PROBE_SP 136
#define PROBE_FLAGS 144
#define PROBE_MUTED 152
#define PROBE_FP 160
#define PROBE_LAST_LOCK 168
#define PROBE_ROOT_SP 176
#define PROBE_ROOT_LIMIT 184
#define PROBE_CLAIMS 192
#define PROBE_GUARD_FLAGS 200
#define PROBE_VALUES 208
#define PROBE_MAX_VALUES 15
#define PROBE_CALL_BEGAN 328
#define PROBE_VISIT_DUE 336
#define PROBE_HANDLERS 344
#define PROBE_ON_SIGNAL_STACK 352
#define PROBE_IN_SYSCALL 360
#define PROBE_IS_HELD 364
#define PROBE_AT_REST 368
#define PROBE_IS_BARRED 372
// The most that weft's own points capture.
#define POINT_MAX_VALUES 4

// A call that --when accepts claims a word of its process's table, by which its exit knows that it is to be recorded.
// The word is chosen by, and holds, a key for its frame. Once two frames have wanted one word, all its exits are.
#define CLAIM_COUNT 65536
#define CLAIM_SHARED (-1)
// Bytes of `muted`: the thread runs a task that was not chosen, or is outside any root.
#define MUTED_TASK 0
#define MUTED_OUTSIDE_ROOT 1
// As `root_sp`: weft can no longer tell when the thread leaves its root.
#define ROOT_FOREVER 0x00ffffffffffffff
// Past the rest of the thread's state: hashes of the contexts in which it has taken locks.
#define PROBE_CONTEXTS 2048
#define PROBE_CONTEXT_BITS 9
// Under a budget no lock's entry has a probe, and that room holds the low half of the time of the last visit to the
// agent: for each low byte of a system call's number, and then for each hash of a futex. Then come those futexes' tags.
#define PROBE_VISITS PROBE_CONTEXTS
#define FUTEX_VISITS 1024
#define FUTEX_TAG_DISTANCE 512
// In ticks. A shorter call never visits the agent for its length.
#define SHORTEST_LONG_CALL 8192
// A call that has not visited the agent has so many slots left in its block, which is enough for its end and a stack.
#define SYSCALL_ROOM_SLOTS 256

// The agent's stack grows down from here, with room for the frame of a signal that it defers. Above it is one byte for
// each value of the stack pointer's low 16 bits: a tail call sets its own, and only then does a silent exit at that
// depth write an event.
#define PROBE_TAIL_FLAGS 32768
// Then come the addresses of its pages of counters, or 0.
#define PROBE_COUNTER_PAGES (PROBE_TAIL_FLAGS + 65536)
#define MAX_COUNTER_PAGES 8192
#define PROBE_AREA_SIZE (PROBE_COUNTER_PAGES + 8 * MAX_COUNTER_PAGES)

#ifndef __ASSEMBLER__
#include <stddef.h>
#include <stdint.h>

struct probe_state {
	uint64_t rax, rcx, rdx;
	uint64_t site;   // the thunk's continuation, as an offset into its stub area
	uint64_t resume; // the same as an address
	uint64_t cursor; // where the next event goes; a multiple of the block size means "ask the agent"
	uint64_t block;
	uint64_t value; // what the site captured
	uint64_t gate, self;
	uint64_t mask; // the program's signal mask while the agent runs
	uint64_t rdi, rsi, r10, r11, r8, r9, sp, flags;
	union {
		uint64_t muted; // gated probes record no calls
		uint8_t muted_for[2];
	};
	uint64_t fp;
	uint32_t last_lock;  // the low half of its address, or 0 after an unlock
	uint64_t root_sp;    // a return from there mutes the thread
	uint64_t root_limit; // another root that begins no higher is nested in that one
	uint64_t claims;
	uint64_t guard_flags;              // the program's, from lahf and seto
	uint64_t values[PROBE_MAX_VALUES]; // what a point captured
	uint64_t call_began;               // in ticks, while it is in a system call that the agent has not seen; else 0
	uint64_t visit_due;                // until then, only rare and long system calls visit the agent
	uint64_t handlers;                 // the table of its signal handlers: the process's, or its own
	uint64_t on_signal_stack;          // it may be running a handler on its alternate stack
	uint32_t in_syscall, is_held;      // see agent/guard.h
	uint32_t at_rest, is_barred;       // see agent/barrier.h
};

static inline void probe_leave_root(struct probe_state *probe, _Bool muted)
{
	probe->muted_for[MUTED_OUTSIDE_ROOT] = muted;
	probe->root_sp = probe->root_limit = 0;
}

#define PROBE_OFFSET_IS(field, offset)                                                                                 \
	_Static_assert(offsetof(struct probe_state, field) == (offset), "assembly reaches " #field " by this offset")
PROBE_OFFSET_IS(rax, PROBE_RAX);
PROBE_OFFSET_IS(rcx, PROBE_RCX);
PROBE_OFFSET_IS(rdx, PROBE_RDX);
PROBE_OFFSET_IS(site, PROBE_SITE);
PROBE_OFFSET_IS(resume, PROBE_RESUME);
PROBE_OFFSET_IS(cursor, PROBE_CURSOR);
PROBE_OFFSET_IS(block, PROBE_BLOCK);
PROBE_OFFSET_IS(value, PROBE_VALUE);
PROBE_OFFSET_IS(gate, PROBE_GATE);
PROBE_OFFSET_IS(self, PROBE_SELF);
PROBE_OFFSET_IS(mask, PROBE_MASK);
PROBE_OFFSET_IS(rdi, PROBE_RDI);
PROBE_OFFSET_IS(rsi, PROBE_RSI);
PROBE_OFFSET_IS(r10, PROBE_R10);
PROBE_OFFSET_IS(r11, PROBE_R11);
PROBE_OFFSET_IS(r8, PROBE_R8);
PROBE_OFFSET_IS(r9, PROBE_R9);
PROBE_OFFSET_IS(sp, PROBE_SP);
PROBE_OFFSET_IS(flags, PROBE_FLAGS);
PROBE_OFFSET_IS(muted, PROBE_MUTED);
PROBE_OFFSET_IS(values, PROBE_VALUES);
PROBE_OFFSET_IS(fp, PROBE_FP);
PROBE_OFFSET_IS(last_lock, PROBE_LAST_LOCK);
PROBE_OFFSET_IS(root_sp, PROBE_ROOT_SP);
PROBE_OFFSET_IS(root_limit, PROBE_ROOT_LIMIT);
PROBE_OFFSET_IS(claims, PROBE_CLAIMS);
PROBE_OFFSET_IS(guard_flags, PROBE_GUARD_FLAGS);
PROBE_OFFSET_IS(call_began, PROBE_CALL_BEGAN);
PROBE_OFFSET_IS(visit_due, PROBE_VISIT_DUE);
PROBE_OFFSET_IS(in_syscall, PROBE_IN_SYSCALL);
PROBE_OFFSET_IS(is_held, PROBE_IS_HELD);
PROBE_OFFSET_IS(at_rest, PROBE_AT_REST);
PROBE_OFFSET_IS(is_barred, PROBE_IS_BARRED);
PROBE_OFFSET_IS(handlers, PROBE_HANDLERS);
PROBE_OFFSET_IS(on_signal_stack, PROBE_ON_SIGNAL_STACK);
#endif
