#include "agent/events.h"

#include "agent/blocks.h"
#include "agent/hooks.h"
#include "protocol/lasting.h"

enum {
	FEWEST_SLOTS = 16, // probes that capture values come here when fewer are left
	TIMED_EVENTS = 96,
};

static struct block_header *block_of(const struct agent_thread *thread)
{
	return (struct block_header *)thread->probe.block;
}

// With the kernel's clock every event must come here, so the probes are shown a full block.
static uint64_t *cursor_of(struct agent_thread *thread)
{
	return agent_state.settings.kernel_clock && !thread->discarding ? &thread->hidden_cursor
									: &thread->probe.cursor;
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
		append_slot(thread, (struct slot){.ticks = values[i], .word = WORD_VALUE});
	append_slot(thread, (struct slot){.ticks = ticks, .word = word, .sp = sp});
}

void events_count_lost(struct agent_thread *thread, uint64_t events)
{
	if (thread->is_unseen)
		return;
	thread->lost += events;
	if (!agent_state.orphaned)
		atomic_fetch_add_explicit(&agent_control()->lost, events, memory_order_relaxed);
}

static void seal_block(struct agent_thread *thread)
{
	if (agent_state.settings.notes_lasting)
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

// A core's speed drifts, so precise times need the cost as it is on this one, now. Returns 0 if it is not measured.
static uint32_t measure_probe_cost(struct agent_thread *thread)
{
	enum timing_loop loop = agent_state.settings.timing_loop;
	// A borrowed area's last event is written by the parent, whose own state the loop would overwrite.
	if (loop == LOOP_NONE || thread->borrowed)
		return 0;
	return (uint32_t)time_probes(&thread->probe, loop, thread->probe.block + BLOCK_SIZE / 2, TIMED_EVENTS);
}

static void enter_block(struct agent_thread *thread, uint32_t index)
{
	thread->probe.block = blocks_address(index);
	*cursor_of(thread) = thread->probe.block + BLOCK_HEADER_SIZE;
	touch_block(index, thread->probe.block);
	if (!thread->stream)
		thread->stream = atomic_fetch_add_explicit(&agent_state.streams, 1, memory_order_relaxed) + 1;
	struct block_header *header = block_of(thread);
	atomic_store_explicit(&header->sealed, 0, memory_order_relaxed);
	header->stream = thread->stream;
	header->sequence = thread->sequence++;
	header->tid = agent_tid(thread);
	header->guest = thread->guest;
	header->counter_page = 0;
	for (size_t i = 0; i < ARRAY_SIZE(header->lasting_strides); i++)
		header->lasting_strides[i] = 0;
	header->probe_cost = measure_probe_cost(thread);
	events_publish(thread);
	blocks_announce(index);
}

static void start_discarding(struct agent_thread *thread)
{
	thread->discarding = true;
	thread->probe.block = blocks_scratch();
	thread->probe.cursor = thread->probe.block + BLOCK_HEADER_SIZE;
}

// Returns false if the event has nowhere to go.
static bool make_room(struct agent_thread *thread, uint32_t sp, size_t values)
{
	if (!thread->discarding && slots_left(thread) >= FEWEST_SLOTS + values)
		return true;
	uint64_t start = agent_now();
	leave_block(thread);
	uint32_t index = thread->is_unseen ? NO_INDEX : blocks_take();
	if (index == NO_INDEX) {
		start_discarding(thread);
		events_count_lost(thread, 1);
		return false;
	}
	uint64_t name[NAME_VALUES] = {0};
	bool notes_name = !thread->stream && agent_get_name(name);
	enter_block(thread, index);
	uint64_t now = agent_now();
	uint64_t stall = now - start;
	thread->stalled_until = now;
	if (thread->lost)
		append(thread, start, WORD(WORD_NOTE, NOTE_LOST), sp, &thread->lost, 1);
	bool find_place = thread->place_unknown || thread->lost;
	thread->place_unknown = false;
	thread->lost = 0;
	append(thread, now, WORD(WORD_NOTE, NOTE_STALL), sp, &stall, 1);
	if (notes_name)
		append(thread, now, WORD(WORD_NOTE, NOTE_NAME), sp, name, NAME_VALUES);
	if (!find_place)
		return true;
	AGENT_FEATURES_WITH(hooks, find_place)
		hooks->find_place(thread);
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

void events_write_payload(struct agent_thread *thread, uint32_t word, uint32_t sp, const uint64_t *values, size_t count,
			  const uint8_t *bytes, size_t size)
{
	if (!make_room(thread, sp, count + size / 8))
		return;
	uint64_t now = agent_now();
	for (size_t at = 0; at < size; at += 8) {
		struct slot slot = {.word = WORD_BYTES, .sp = (uint32_t)MIN(size - at, 8)};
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

void events_write_untimed(struct agent_thread *thread, struct slot value, struct slot event)
{
	if (!make_room(thread, event.sp, 1))
		return;
	append_slot(thread, value);
	append_slot(thread, event);
	events_publish(thread);
}

void events_note_stall(struct agent_thread *thread, uint64_t start, uint32_t sp)
{
	uint64_t stall = agent_now() - start;
	if (thread->stream)
		events_write(thread, WORD(WORD_NOTE, NOTE_STALL), sp, &stall);
	else if (agent_has_recorder())
		atomic_fetch_add_explicit(&agent_control()->unnoted_stalls, stall, memory_order_relaxed);
}

void events_close(struct agent_thread *thread)
{
	uint64_t nothing = 0;

	if (thread->stream)
		events_write(thread, WORD(WORD_NOTE, NOTE_END), (uint32_t)thread->probe.sp, &nothing);
	leave_block(thread);
	thread->stream = thread->sequence = 0;
	thread->lost = 0;
}
