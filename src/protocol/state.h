// The agent's private memory, as the recorder sets it up from outside.
#pragma once

#include "base/feature.h"
#include "protocol/arch.h"
#include "protocol/pool.h"

#define AGENT_MAGIC UINT64_C(0x3174676174666577) // "weftagt1"
#define MAX_STUB_AREAS 4096
#define SIGNAL_COUNT 65
#define NO_MASK_OPERATION 3 // follows SIG_SETMASK

// The first bytes of the agent's image. Offsets count from there.
struct agent_header {
	uint64_t magic;
	uint32_t state, size; // the code ends where the state begins
	uint32_t gate, gate_spilled, gate_masked, gate_unmasked, gate_end;
	uint32_t signal_entry, signal_masked;
};

// The kernel's struct sigaction.
struct kernel_action {
	uint64_t handler, flags, restorer, mask;
};

enum {
	HANDLER_IGNORE = 1
}; // SIG_IGN; SIG_DFL is 0

// The program's own handlers. The kernel has the agent's entry in place of each.
struct handler_table {
	_Atomic uint64_t blocked; // the signals that a thread blocks while it is in the agent: see agent/handlers.h
	_Atomic uint64_t of[SIGNAL_COUNT];
};

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))
// For a file that has the signals' names.
#define SIGNALS_IGNORED_BY_DEFAULT                                                                                     \
	(SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH))

// What a feature may keep for each thread. It is zero as the thread begins.
struct feature_room {
	uint64_t words[8];
};

// The start of a thread's private area.
struct agent_thread {
	struct probe_state probe;
	uint64_t next; // all areas form a list, and are reused
	_Atomic uint32_t in_use;
	uint32_t tid, guest;

	// Its stream of events
	uint32_t stream, sequence;
	bool discarding;    // the cursor is in the scratch block
	bool place_unknown; // the recorder does not know which task it runs
	uint64_t lost;      // dropped, and not yet noted in the stream
	uint64_t hidden_cursor;
	uint64_t stalled_until;
	uint32_t counter_pages; // none past so many is in use

	// Its birth
	bool borrowed; // the parent releases the area
	bool child_is_borrowed;
	bool is_unseen; // a vfork's child that the recorder knows nothing of, and that writes no events
	uint64_t clone_flags, ticket;

	uint64_t stack_start, stack_end;   // known to be readable
	struct handler_table own_handlers; // if it does not share the process's
	struct feature_room features[MAX_FEATURES];
};

_Static_assert(sizeof(struct agent_thread) <= PROBE_CONTEXTS, "the contexts follow it");

// Where a module's stubs and tables are.
struct stub_area_entry {
	uint64_t start, size;
	uint64_t code_start, code_size; // the module's
	uint64_t inode;                 // its file's
	// Offsets in the area, or 0.
	uint32_t unwind_table, feature_tables[MAX_FEATURES];
	// Likewise, the addresses of the program's counts of its tracers that weft has raised, and must lower again.
	uint32_t semaphores, semaphore_count;
	bool foreign_changes; // its code differed from the file before it was patched
	bool has_text_relocations;
	_Atomic uint8_t live; // written last
};

// What stays the same throughout a recording.
struct agent_settings {
	uint64_t return_instruction; // one that outlasts the stubs
	bool may_wait;               // for a free block, in place of dropping events
	bool kernel_clock;
	bool chooses_tasks;    // only chosen ones are recorded
	bool rooted;           // only calls within a root are
	bool follows_switches; // so every thread needs a stream, to hold them
	bool notes_lasting;    // which spares a flight recorder from reading most of each block
	bool probes_change;    // code that is not patched may come to be
	uint8_t timing_loop;   // by which each block measures the probes' cost
	bool has_scout;        // the recorder looks for children that it has not followed
	uint32_t recorder_pid; // or 0 if the process cannot see it
};

// A request that an orphan would have made.
#define PLEA(request) (UINT32_C(1) << (request))

// A library that needs no hook, as fstat() describes it.
struct harmless_file {
	uint64_t device, inode, size, modified_ns;
};

struct agent_libraries {
	// The recorder writes these.
	uint64_t loader_state; // the address of r_debug.r_state, or 0
	_Atomic uint32_t file_count;
	struct harmless_file files[MAX_HARMLESS_FILES];

	bool was_quiet[MAX_HARMLESS_FILES]; // it was loaded unannounced once, and so it always is
	bool has_kept_quiet;                // about any
	bool sees_unloading;                // the loader's munmap has a hook
	// Since the loader's list was last consistent:
	bool has_quiet_change;
	_Atomic bool must_announce;
};

struct agent_state {
	uint64_t pool, pool_size;
	struct agent_settings settings;
	uint64_t cookie;                // tells this recording's notes in signal frames from stale ones
	bool stub_address_shown;        // a signal frame may hold one, so the stubs must stay mapped for good
	bool may_share_memory;          // it has started a process that runs in the same memory, alongside it
	bool orphaned;                  // nobody reads events any more
	bool adopted;                   // set from outside in a forked child that has been given its own pool
	bool has_moved_code;            // patched code may have been replaced by a copy
	_Atomic bool may_defer_signals; // no seccomp filter forbids the calls for it
	_Atomic bool left_alone;        // it is a forked child that waits to be found by the scout
	_Atomic uint32_t pleas, pleas_answered;
	_Atomic uint32_t mailbox_lock, streams;
	_Atomic uint64_t threads;
	struct handler_table handlers;
	_Atomic uint64_t touched[POOL_MAX_BLOCKS / 64]; // blocks whose pages are mapped in this process
	struct agent_libraries libraries;
	_Atomic uint32_t area_count;
	struct stub_area_entry areas[MAX_STUB_AREAS];
	uint8_t scratch[2 * BLOCK_SIZE]; // holds an aligned block for events that nobody will read
	uint64_t claims[CLAIM_COUNT];
};

// Prepares a zeroed area that is, or will be copied to, `address`.
static inline void agent_thread_init(struct agent_thread *thread, uint64_t address, uint64_t gate, uint64_t claims,
				     uint64_t handlers)
{
	thread->probe.self = address;
	thread->probe.gate = gate;
	thread->probe.claims = claims;
	thread->probe.handlers = handlers;
	atomic_init(&thread->in_use, 1);
}
