// The code that runs inside the traced program. It has no C library and uses no floating point. Every function runs
// on the calling thread's agent stack, with all signals blocked.
#pragma once

#include <asm/unistd.h>
#include <linux/errno.h>
#include <linux/fcntl.h>

#include "protocol/points.h"
#include "protocol/state.h"

#pragma GCC visibility push(hidden)

extern const struct agent_header agent_header;
extern struct agent_state agent_state;

static inline struct pool_control *agent_control(void)
{
	return (struct pool_control *)agent_state.pool;
}

// system.c
uint64_t agent_now(void);
bool agent_can_read(uint64_t address, size_t size);
bool agent_has_recorder(void);
// Sleeps while `*word` is `value`, but never for long, so that the caller can check on the recorder.
void agent_wait(_Atomic uint32_t *word, uint32_t value);
void agent_wake(_Atomic uint32_t *word);
// The stub area that holds the address or, with `in_code`, that serves the code at it; or NULL.
const struct stub_area_entry *agent_find_area(uint64_t address, bool in_code);

// events.c
// `value` may be NULL.
void events_write(struct agent_thread *thread, uint32_t word, uint32_t sp, const uint64_t *value);
void events_write_values(struct agent_thread *thread, uint32_t word, uint32_t sp, const uint64_t *values, size_t count);
// `bytes` may be read up to the next multiple of 8.
void events_write_captured(struct agent_thread *thread, uint32_t word, uint32_t sp, const uint64_t *values,
			   size_t count, const uint8_t *bytes, size_t size);
// Does now any waiting that an event with so many values would.
void events_reserve(struct agent_thread *thread, uint32_t sp, size_t values);
void events_write_lock(struct agent_thread *thread, struct slot lock, struct slot event);
void events_publish(struct agent_thread *thread);
// Ends the thread's stream.
void events_close(struct agent_thread *thread);
// Notes that the thread has been in the agent since `start`, so that no call is charged for it.
void events_note_stall(struct agent_thread *thread, uint64_t start, uint32_t sp);
// These serve for pages of counters too.
// Begins the thread's stream if need be. Returns false if there is no room for that.
bool events_have_stream(struct agent_thread *thread, uint32_t sp);
// NO_INDEX if none can be had.
uint32_t events_take_block(void);
// Once its header is written.
void events_announce_block(uint32_t index);
void events_count_lost(struct agent_thread *thread, uint64_t events);

// counters.c
// Counts a call whose probe found no page.
void counters_serve(struct agent_thread *thread, uint32_t word, uint32_t sp);
// Hands the thread's pages to the recorder.
void counters_release(struct agent_thread *thread);
// For pages that were another process's.
void counters_forget(struct agent_thread *thread);

// captures.c
struct recipe;
// For a probe with this many of the user's values in the thread's area. `recipe` may be NULL.
void captures_serve(struct agent_thread *thread, uint32_t word, size_t count, const struct recipe *recipe);

// mailbox.c
// Returns the recorder's answer, or 0 if there is no recorder.
uint64_t mailbox_ask(struct agent_thread *thread, enum request request, uint64_t first, uint64_t second, uint64_t sp);

// mappings.c
// For a system call that is about to map, unmap or change memory.
void mappings_check(struct agent_thread *thread, uint32_t number, const uint64_t arguments[5]);

// names.c
bool names_may_ask(void);
// Returns false if the kernel may not be asked.
bool names_get_own(uint64_t name[NAME_VALUES]);
// Does what prctl(PR_SET_NAME) does. Only if it may be asked.
long names_set_own(struct agent_thread *thread, uint64_t address);
// Before the thread ends,
void names_note_own(struct agent_thread *thread);
// and before its process does.
void names_note_all(struct agent_thread *thread);

// threads.c
// The head of the list of all areas, in use or not.
struct agent_thread *threads_first(void);
// Returns an area for the child that `thread` is about to create, or NULL when memory has run out.
struct agent_thread *threads_prepare_child(struct agent_thread *thread, uint64_t clone_flags);
void threads_child_created(struct agent_thread *thread, struct agent_thread *child, bool succeeded);
void threads_begin_child(struct agent_thread *thread);
// Returns whether the exiting thread should release its own area.
bool threads_finish(struct agent_thread *thread);
uint32_t threads_tid(struct agent_thread *thread);

// go.c
// For a point that came to the agent, with this many values in the thread's area.
void go_serve(struct agent_thread *thread, uint32_t word, size_t count);
// Tells the recorder which goroutine the thread runs, when it has missed the switch to it.
void go_find_place(struct agent_thread *thread);
// A request to preempt has interrupted code with these registers.
void go_note_signal(struct agent_thread *thread, uint64_t pc, uint64_t sp, uint64_t frame);
// Returns false if there is no room to remember that the goroutine has passed the entry probe where it will resume.
bool go_note_preemption(struct agent_thread *thread, uint32_t sp, bool past_entry);
// Also forgets it.
bool go_was_past_entry(void);

// waits.c
// Like go_serve(). `pc` is the point's address in the program's code.
void waits_serve(struct agent_thread *thread, uint32_t word, size_t count, uint64_t pc);

// handlers.c
// Does what rt_sigaction does, but has the kernel call signal_entry first.
long handlers_exchange(struct agent_thread *thread, int signal, uint64_t action, uint64_t old_action,
		       uint64_t mask_size);
uint64_t handlers_get(const struct agent_thread *thread, int signal);

#pragma GCC visibility pop
