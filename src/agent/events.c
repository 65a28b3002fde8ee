// The slow path of writing an event: a thread's first, one that finds its block full, and the agent's own notes.
#include "agent/agent.h"
#include "protocol/lasting.h"

enum {
	FEWEST_SLOTS = 16, // probes that capture values come here when fewer are left
	SAMPLED_EVENTS = 96,
};

static struct block_header *block_of(const struct agent_thread *thread)
{
	return (struct block_header *)thread->probe.block;
}

// With the kernel's clock every event must come here, so the probes are shown a full block.
static uint64_t *cursor_of(struct agent_thread *thread)
{
	return agent_state.kernel_clock && !thread->discarding ? &thread->hidden_cursor : &thread->probe.cursor;
}

static uint32_t slots_left(struct agent_thread *thread)
{
	return (uint32_t)(-*cursor_of(thread) % BLOCK_SIZE / SLOT_SIZE);
}

void events_publish(struct agent_thread *thread)
{
	// Release: pool_reader_drain() acquires the head, so it sees whole events.
	atomic_store_explicit(&block_of(thread)->head, (uint32_t)*cursor_of(thread), memory_order_release);
}

static void append_slot(struct agent_thread *thread, struct slot slot)
{
	uint64_t *cursor = cursor_of(thread);
	*(struct slot *)*cursor = slot;
	*cursor += SLOT_SIZE;
}

static void append(struct agent_thread *thread, uint64_t ticks, uint32_t word, uint32_t sp, const uint64_t *values,
		   size_t count)
{
	for (size_t i = 0; i < count; i++)
		append_slot(thread, (struct slot){values[i], WORD_VALUE, 0});
	append_slot(thread, (struct slot){ticks, word, sp});
}

void events_count_lost(struct agent_thread *thread, uint64_t events)
{
	thread->lost += events;
	if (!agent_state.orphaned)
		atomic_fetch_add_explicit(&agent_control()->lost, events, memory_order_relaxed);
}

static void seal_block(struct agent_thread *thread)
{
	if (agent_state.notes_lasting)
		lasting_note(block_of(thread), (BLOCK_SIZE - BLOCK_HEADER_SIZE) / SLOT_SIZE - slots_left(thread));
	// Release: pool_reader_drain() acquires this before it reads the final head.
	atomic_store_explicit(&block_of(thread)->sealed, 1, memory_order_release);
}

static void leave_block(struct agent_thread *thread)
{
	if (thread->discarding)
		events_count_lost(thread, (thread->probe.cursor - thread->probe.block - BLOCK_HEADER_SIZE) / SLOT_SIZE);
	else if (thread->probe.block)
		seal_block(thread);
	thread->probe.block = thread->probe.cursor = thread->hidden_cursor = 0;
	thread->discarding = false;
}

// The lowest first, so that a thread that is drained promptly keeps reusing a few warm blocks.
static uint32_t try_take_block(void)
{
	uint64_t blocks = agent_state.pool_size / BLOCK_SIZE;
	for (uint32_t i = 0; i * 64 < blocks; i++) {
		_Atomic uint64_t *word = &agent_control()->free[i];
		uint64_t free = atomic_load_explicit(word, memory_order_relaxed);
		while (free) {
			uint32_t index = i * 64 + (uint32_t)__builtin_ctzll(free);
			// Acquire: pool_reader's release_block() has finished reading the block.
			if (atomic_compare_exchange_weak_explicit(word, &free, free & (free - 1), memory_order_acquire,
								  memory_order_relaxed) &&
			    index > 0 && index < blocks)
				return index;
		}
	}
	return NO_INDEX;
}

uint32_t events_take_block(void)
{
	while (agent_has_recorder()) {
		struct pool_control *control = agent_control();
		uint32_t supply = atomic_load(&control->supply), index = try_take_block();
		if (index != NO_INDEX)
			return index;
		// The recorder listens on the mailbox.
		if (!atomic_exchange(&control->hungry, 1))
			agent_wake(&control->mailbox.state);
		if (!agent_state.may_wait || atomic_load(&control->exhausted))
			break;
		agent_wait(&control->supply, supply);
	}
	return NO_INDEX;
}

// Takes the page faults now, inside a stall, instead of inside the program's calls.
static void touch_block(uint32_t index, uint64_t block)
{
	uint64_t bit = UINT64_C(1) << index % 64;
	if (atomic_fetch_or_explicit(&agent_state.touched[index / 64], bit, memory_order_relaxed) & bit)
		return;
	// A read fault maps the neighbouring pages too, where a write fault would map one.
	for (uint64_t page = block; page < block + BLOCK_SIZE; page += MACHINE_PAGE_SIZE)
		(void)*(volatile const uint8_t *)page;
}

void events_announce_block(uint32_t index)
{
	// Release: pool_reader's collect_taken() acquires this, so it sees the header.
	atomic_fetch_or_explicit(&agent_control()->taken[index / 64], UINT64_C(1) << index % 64, memory_order_release);
}

static void enter_block(struct agent_thread *thread, uint32_t index)
{
	thread->probe.block = agent_state.pool + (uint64_t)index * BLOCK_SIZE;
	*cursor_of(thread) = thread->probe.block + BLOCK_HEADER_SIZE;
	touch_block(index, thread->probe.block);
	if (!thread->stream)
		thread->stream = atomic_fetch_add_explicit(&agent_state.streams, 1, memory_order_relaxed) + 1;
	struct block_header *header = block_of(thread);
	atomic_store_explicit(&header->sealed, 0, memory_order_relaxed);
	header->stream = thread->stream;
	header->sequence = thread->sequence++;
	header->tid = threads_tid(thread);
	header->guest = thread->guest;
	header->counter_page = 0;
	for (size_t i = 0; i < ARRAY_SIZE(header->lasting_strides); i++)
		header->lasting_strides[i] = 0;
	// A core's speed drifts, so precise times need the cost as it is on this one, now. A borrowed area's last
	// event is written by the parent, whose own state the sample would overwrite.
	header->probe_cost = agent_state.sample && !thread->borrowed
				     ? (uint32_t)time_probes(&thread->probe, agent_state.sample,
							     thread->probe.block + BLOCK_SIZE / 2, SAMPLED_EVENTS)
				     : 0;
	events_publish(thread);
	events_announce_block(index);
}

static void start_discarding(struct agent_thread *thread)
{
	thread->discarding = true;
	thread->probe.block = align_up((uint64_t)agent_state.scratch, BLOCK_SIZE);
	thread->probe.cursor = thread->probe.block + BLOCK_HEADER_SIZE;
}

// Returns false if the event has nowhere to go.
static bool make_room(struct agent_thread *thread, uint32_t sp, size_t values)
{
	if (!thread->discarding && slots_left(thread) >= FEWEST_SLOTS + values)
		return true;
	uint64_t start = agent_now();
	leave_block(thread);
	uint32_t index = events_take_block();
	if (index == NO_INDEX) {
		start_discarding(thread);
		events_count_lost(thread, 1);
		return false;
	}
	uint64_t name[NAME_VALUES] = {0};
	bool notes_name = !thread->stream && names_get_own(name);
	enter_block(thread, index);
	uint64_t now = thread->stalled_until = agent_now(), stall = now - start;
	if (thread->lost)
		append(thread, start, WORD(WORD_NOTE, NOTE_LOST), sp, &thread->lost, 1);
	bool find_place = thread->place_unknown || thread->lost;
	thread->place_unknown = false;
	thread->lost = 0;
	append(thread, now, WORD(WORD_NOTE, NOTE_STALL), sp, &stall, 1);
	if (notes_name)
		append(thread, now, WORD(WORD_NOTE, NOTE_NAME), sp, name, NAME_VALUES);
	if (find_place)
		go_find_place(thread);
	return true;
}

void events_write_values(struct agent_thread *thread, uint32_t word, uint32_t sp, const uint64_t *values, size_t count)
{
	if (!make_room(thread, sp, count))
		return;
	if (!thread->probe.muted || WORD_KIND(word) >= WORD_NOTE)
		append(thread, agent_now(), word, sp, values, count);
	events_publish(thread);
}

void events_write_captured(struct agent_thread *thread, uint32_t word, uint32_t sp, const uint64_t *values,
			   size_t count, const uint8_t *bytes, size_t size)
{
	if (!make_room(thread, sp, count + size / 8))
		return;
	uint64_t now = agent_now();
	for (size_t at = 0; at < size; at += 8) {
		struct slot slot = {0, WORD_BYTES, (uint32_t)MIN(size - at, 8)};
		__builtin_memcpy(&slot.ticks, bytes + at, 8);
		append_slot(thread, slot);
	}
	append(thread, now, word, sp, values, count);
	events_publish(thread);
}

void events_write(struct agent_thread *thread, uint32_t word, uint32_t sp, const uint64_t *value)
{
	events_write_values(thread, word, sp, value, value != NULL);
}

void events_reserve(struct agent_thread *thread, uint32_t sp, size_t values)
{
	if (!thread->discarding && make_room(thread, sp, values))
		events_publish(thread);
}

bool events_have_stream(struct agent_thread *thread, uint32_t sp)
{
	if (!thread->stream && make_room(thread, sp, 0))
		events_publish(thread);
	return thread->stream;
}

void events_write_lock(struct agent_thread *thread, struct slot lock, struct slot event)
{
	if (!make_room(thread, event.sp, 1))
		return;
	append_slot(thread, lock);
	append_slot(thread, event);
	events_publish(thread);
}

void events_note_stall(struct agent_thread *thread, uint64_t start, uint32_t sp)
{
	uint64_t stall = agent_now() - start;
	if (thread->stream)
		events_write(thread, WORD(WORD_NOTE, NOTE_STALL), sp, &stall);
}

void events_close(struct agent_thread *thread)
{
	uint64_t nothing = 0;
	counters_release(thread);
	if (thread->stream)
		events_write(thread, WORD(WORD_NOTE, NOTE_END), (uint32_t)thread->probe.sp, &nothing);
	leave_block(thread);
	thread->stream = thread->sequence = 0;
	thread->lost = 0;
}
