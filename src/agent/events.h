// The slow path of writing an event: a thread's first, one that finds its block full, and the agent's own notes.
#pragma once

#include "agent/system.h"

// `value` may be NULL.
void events_write(struct agent_thread *thread, uint32_t word, uint32_t sp, const uint64_t *value);
void events_write_values(struct agent_thread *thread, uint32_t word, uint32_t sp, const uint64_t *values, size_t count);
// `bytes` may be read up to the next multiple of 8.
void events_write_payload(struct agent_thread *thread, uint32_t word, uint32_t sp, const uint64_t *values, size_t count,
			  const uint8_t *bytes, size_t size);
// Writes the two slots as they are, with no reading of the clock.
void events_write_untimed(struct agent_thread *thread, struct slot value, struct slot event);
// Does now any waiting that an event with so many values would.
void events_reserve(struct agent_thread *thread, uint32_t sp, size_t values);
void events_publish(struct agent_thread *thread);

// Begins the thread's stream if need be. Returns false if there is no room for that.
bool events_have_stream(struct agent_thread *thread, uint32_t sp);
// Ends it.
void events_close(struct agent_thread *thread);

#define STALL_SLOTS 2
// Notes that the thread has been in the agent since `start`, so that no call is charged for it.
void events_note_stall(struct agent_thread *thread, uint64_t start, uint32_t sp);
void events_count_lost(struct agent_thread *thread, uint64_t events);
