// The agent's state, and its few needs from the kernel.
//
// The agent is the code that runs inside the traced program. It has no C library and uses no floating point. Every
// function runs on the calling thread's agent stack, where no handler of the program's can interrupt it.
#pragma once

#include "protocol/state.h"

extern __attribute__((visibility("hidden"))) const struct agent_header agent_header;
extern __attribute__((visibility("hidden"))) struct agent_state agent_state;

static inline struct pool_control *agent_control(void)
{
	return (struct pool_control *)agent_state.pool;
}

// The head of the list of all threads' areas, in use or not.
static inline struct agent_thread *agent_first_thread(void)
{
	// Acquire: pairs with the exchange in threads.c's add_area().
	return (struct agent_thread *)atomic_load_explicit(&agent_state.threads, memory_order_acquire);
}

uint64_t agent_now(void);
uint32_t agent_tid(struct agent_thread *thread);
bool agent_can_read(uint64_t address, size_t size);
bool agent_has_recorder(void);
// Sleeps while `*word` is `value`, but never for long, so that the caller can check on the recorder.
void agent_wait(_Atomic uint32_t *word, uint32_t value);
void agent_wake(_Atomic uint32_t *word);
// Returns once the recorder has cleared a flag in private memory, or has gone.
void agent_await_zero(uint32_t *flag);

// Whether the kernel may be asked about threads' names.
bool agent_may_ask_names(void);
// Returns false if not.
bool agent_get_name(uint64_t name[NAME_VALUES]);

// Goes through the stub areas that are in use. Begin with an index of 0. Returns NULL after the last.
const struct stub_area_entry *agent_next_area(uint32_t *index);
// The stub area that holds the address or, with `in_code`, that serves the code at it; or NULL.
const struct stub_area_entry *agent_find_area(uint64_t address, bool in_code);
