#include "agent/counters.h"

#include "agent/blocks.h"
#include "agent/events.h"

static uint64_t *pages_of(struct agent_thread *thread)
{
	return (uint64_t *)((uint8_t *)thread + PROBE_COUNTER_PAGES);
}

void counters_forget(struct agent_thread *thread)
{
	for (; thread->counter_pages; thread->counter_pages--)
		pages_of(thread)[thread->counter_pages - 1] = 0;
}

void counters_release(struct agent_thread *thread)
{
	for (uint64_t *page = pages_of(thread); page < pages_of(thread) + thread->counter_pages; page++)
		if (*page - agent_state.pool < agent_state.pool_size)
			// Release: the recorder's read_counters() acquires this before it reads the final counts.
			atomic_store_explicit(&((struct block_header *)*page)->sealed, 1, memory_order_release);
	counters_forget(thread);
}

// Returns 0 if there is no room.
static uint64_t take_page(struct agent_thread *thread, uint32_t page, uint32_t sp)
{
	uint64_t start = agent_now();
	uint32_t index = events_have_stream(thread, sp) ? blocks_take() : NO_INDEX;
	if (index == NO_INDEX)
		return agent_has_recorder() && !thread->is_unseen ? 0 : blocks_scratch();
	// Low blocks go first, so the pool is nearly used up.
	if (index > agent_state.pool_size / BLOCK_SIZE * 3 / 4)
		counters_release(thread);
	struct block_header *header = (struct block_header *)blocks_address(index);
	__builtin_memset(header, 0, BLOCK_SIZE);
	header->stream = thread->stream;
	header->tid = agent_tid(thread);
	header->guest = thread->guest;
	header->counter_page = page + 1;
	blocks_announce(index);
	events_note_stall(thread, MAX(start, thread->stalled_until), sp);
	return (uint64_t)header;
}

void counters_serve(struct agent_thread *thread, uint32_t word, uint32_t sp)
{
	uint32_t page = COUNT_PAGE(word) % MAX_COUNTER_PAGES;
	uint64_t address = pages_of(thread)[page] ? pages_of(thread)[page] : take_page(thread, page, sp);
	if (!address) {
		events_count_lost(thread, 1);
		return;
	}
	thread->counter_pages = MAX(thread->counter_pages, page + 1);
	pages_of(thread)[page] = address;
	((struct counter *)(address + COUNT_OFFSET(word)))->calls++;
}
