// The memory that a traced process shares with the recorder: a control block, then blocks of events.
// The recorder trusts none of it. Assembly includes this file too.
#pragma once

// Probes find the end of a block by the low 16 bits of their cursor, so blocks are this size and aligned to it.
#define BLOCK_SIZE 65536
#define BLOCK_HEADER_SIZE 64
#define BLOCK_HEAD 0
#define POOL_MAX_BLOCKS 4096
// Under a limit on address space, the pool takes this small a part of it, down to so many blocks.
#define POOL_SHARE_OF_LIMIT 32
#define POOL_MIN_BLOCKS 16

#define MAX_HARMLESS_FILES 512

#define SLOT_SIZE 16
#define SLOT_TICKS 0
#define SLOT_WORD 8
#define SLOT_SP 12

#define MAX_EVENT_VALUES 232
#define MAX_STACK_FRAMES 128

// A slot's word is a kind in the low bits and a function id, or other detail, above.
#define WORD_KIND_BITS 4
#define WORD_ENTER 1
#define WORD_EXIT 2
#define WORD_TAIL 3          // a jump to code whose exit will be seen
#define WORD_TAIL_BLIND 4    // a jump to code whose exit will not
#define WORD_TAIL_INDIRECT 5 // the value is the target
#define WORD_VALUE 6         // no event: `ticks` holds one of the values of the event that follows
#define WORD_SWITCH 7        // the stack pointer was replaced; the value is the new one
#define WORD_NOTE 8          // written by the agent; the detail is an enum note
#define WORD_POINT 9         // a feature's: see points.h
#define WORD_UNTIMED 10      // the same, but the probe reads no clock, and `ticks` is its feature's to use
// One call of a function that is only counted. The upper half picks a page of counters, and the lower a slot in it.
#define WORD_COUNT 11
// Like a value, but `ticks` holds as many bytes as `sp` says, of what was read through the event's values.
#define WORD_BYTES 12
// These are for thunks that ask the agent for a service, and never appear in a block.
#define WORD_BARRIER 13
#define WORD_SYSCALL 14
#define WORD_LOADER 15

// The details of WORD_SWITCH.
#define SWITCH_RETURNS 1 // by a return instruction, which pops one more word
#define SWITCH_SAVES 2   // the old stack pointer was kept, so that stack may be resumed
#define SWITCH_BEGINS 4  // it is about to be replaced, and the value is the old one

#ifndef __ASSEMBLER__
#include <stdatomic.h>

#include "base/util.h"

#define MAX_FUNCTION_IDS (UINT32_C(1) << (32 - WORD_KIND_BITS))
#define WORD(kind, detail) ((uint32_t)(detail) << WORD_KIND_BITS | (kind))
#define WORD_KIND(word) ((word) & ((1U << WORD_KIND_BITS) - 1))
#define WORD_DETAIL(word) ((word) >> WORD_KIND_BITS)

#define COUNTERS_PER_PAGE ((BLOCK_SIZE - BLOCK_HEADER_SIZE) / SLOT_SIZE)
#define COUNT_PAGE(word) ((word) >> 16)
#define COUNT_OFFSET(word) ((word) % BLOCK_SIZE - WORD_COUNT)

static inline uint32_t count_word(uint32_t id)
{
	return id / COUNTERS_PER_PAGE << 16 | (BLOCK_HEADER_SIZE + id % COUNTERS_PER_PAGE * SLOT_SIZE) | WORD_COUNT;
}

static inline uint32_t counted_id(uint32_t word)
{
	return COUNT_PAGE(word) * COUNTERS_PER_PAGE + (COUNT_OFFSET(word) - BLOCK_HEADER_SIZE) / SLOT_SIZE;
}

// What a page of counters has in place of slots.
struct counter {
	_Atomic uint64_t calls;
	uint64_t recorded; // the recorder's note of how many it has seen
};

// Each is followed by what its value means.
enum note {
	NOTE_STALL,        // ticks that the thread just spent in the agent
	NOTE_LOST,         // events dropped just before
	NOTE_SIGNAL_STACK, // the size of the alternate stack, whose top is the slot's `sp`
	NOTE_SPAWN,        // a ticket, which the child's NOTE_BORN repeats
	NOTE_BORN,
	NOTE_END,
	NOTE_NAME,  // the thread's, in NAME_VALUES values
	NOTE_FOUND, // the id of a function, whose call at the slot's `sp` was open when weft attached
};

#define NAME_VALUES 2

struct slot {
	uint64_t ticks;
	uint32_t word;
	uint32_t sp; // the low half
};

#define LASTING_STRIDE 16 // slots

// A thread's events form a stream of blocks.
struct block_header {
	_Atomic uint32_t head; // the low half of the writer's cursor
	_Atomic uint32_t sealed;
	uint32_t stream, sequence;
	uint32_t tid;          // as the thread's own namespace numbers it
	uint32_t probe_cost;   // from time_probes() when the block was taken, or 0
	uint32_t guest;        // the ticket of a child that shares this memory without being a thread; else 0
	uint32_t counter_page; // plus one, if it is that and not part of the stream; else 0
	uint64_t lasting_strides[BLOCK_SIZE / SLOT_SIZE / LASTING_STRIDE /
				 64]; // a bit for each, from lasting_note(); or none
};

static inline const struct slot *block_slots(const struct block_header *block)
{
	return (const struct slot *)((const uint8_t *)block + BLOCK_HEADER_SIZE);
}

enum request {
	REQUEST_LOADER, // the list of libraries may have changed
	REQUEST_NAMES,  // threads are about to end: if the first argument is true, only this one
	// For the rest, the thread is about to:
	// Create a process, with these clone flags. If the second argument is true, it must be followed. The answer is
	// a ticket, or SPAWN_LEFT_ALONE.
	REQUEST_SPAWN,
	REQUEST_HIDE,            // keep its own user from tracing it. Only an orphan says so
	REQUEST_EXEC,            // run the file with this folder descriptor and path
	REQUEST_THREAD_REGISTER, // use the register by which probes find their thread
	REQUEST_FORBID_CLOCK,    // make reading the clock a fault
	REQUEST_LIMIT_MEMORY,    // limit its address space to this many bytes
	REQUEST_SECCOMP,         // install this filter, or strict mode if that is NULL
	// These three come with the start and size of a range.
	REQUEST_TAKE_MEMORY, // replace, unmap or protect memory of weft's
	REQUEST_CHANGE_CODE, // make patched code writable, or drop its pages
	REQUEST_NEW_CODE,    // make memory executable, which the agent has not found harmless
};

#define SPAWN_LEFT_ALONE UINT64_MAX

enum mailbox_state {
	MAILBOX_IDLE,
	MAILBOX_REQUEST,  // agent to recorder
	MAILBOX_COMMAND,  // recorder to agent: run this system call
	MAILBOX_RESULT,   // agent to recorder
	MAILBOX_ANSWERED, // recorder to agent
};

struct mailbox {
	_Atomic uint32_t state; // a futex; storing it releases the other fields
	uint32_t request, tid, guest;
	uint64_t number, arguments[6], result;
};

struct pool_control {
	// A robust futex: the kernel sets FUTEX_OWNER_DIED here if the recorder dies. 0 once it has left.
	_Atomic uint32_t recorder;
	_Atomic uint32_t supply;    // a futex, bumped when blocks become free
	_Atomic uint32_t hungry;    // set by a thread that found no free block
	_Atomic uint32_t exhausted; // waiting would not help
	_Atomic uint64_t lost;
	_Atomic uint32_t may_ask_names;     // no seccomp filter forbids it
	_Atomic uint32_t may_defer_signals; // likewise
	_Atomic uint32_t may_copy_memory;   // likewise
	_Atomic uint32_t may_examine_files; // likewise, and it is wanted
	int64_t clock_lead_ns; // of the process's CLOCK_MONOTONIC over the recorder's, in another time namespace
	// While the budget has nothing to spare, the agent does not ask about new processes. It only counts them.
	_Atomic uint32_t leaves_forks, leaves_vforks, left_processes;
	_Atomic uint32_t leaves_libraries; // the same for harmless files, which `quiet_loads` counts
	_Atomic uint64_t unnoted_stalls;   // ticks that threads spent waiting before their first event
	_Alignas(64) struct mailbox mailbox;
	_Alignas(64) _Atomic uint64_t free[POOL_MAX_BLOCKS / 64];
	_Alignas(64) _Atomic uint64_t taken[POOL_MAX_BLOCKS / 64]; // not yet seen by the recorder
	_Atomic uint32_t quiet_loads[MAX_HARMLESS_FILES];
};

_Static_assert(sizeof(struct slot) == SLOT_SIZE && offsetof(struct slot, ticks) == SLOT_TICKS &&
		       offsetof(struct slot, word) == SLOT_WORD && offsetof(struct slot, sp) == SLOT_SP,
	       "probes fill slots through these offsets");
_Static_assert(offsetof(struct block_header, head) == BLOCK_HEAD && sizeof(struct block_header) <= BLOCK_HEADER_SIZE,
	       "probes publish through this offset");
_Static_assert(offsetof(struct pool_control, lost) == 16, "tests/test_attach.py watches the count through this offset");
_Static_assert(sizeof(struct pool_control) <= 4096, "the control block is one page");
#endif
