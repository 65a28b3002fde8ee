#include "capture/block.h"

#include "capture/event.h"

size_t block_count_published(struct block_header *header, uint32_t offset)
{
	// Acquire: probes publish after each event.
	uint32_t head = (atomic_load_explicit(&header->head, memory_order_acquire) - 1) % BLOCK_SIZE + 1;
	return head > offset ? (head - offset) / SLOT_SIZE : 0;
}

size_t block_count_due(const struct clock *clock, uint64_t until_ticks, const volatile struct slot *slots, size_t count)
{
	const uint64_t far_ticks = clock->latest.ticks - until_ticks + (UINT64_C(1) << 33);
	size_t due = count, first = slots_next_timed(slots, 0, count);
	if (first < count && slots[first].ticks - until_ticks - 1 < far_ticks)
		return 0;
	for (size_t at = count; at-- > 0;) {
		bool timed = slot_has_time(slots[at].word);
		if (timed && slots[at].ticks - until_ticks - 1 >= far_ticks)
			break;
		// What has no time goes with the event after it, if there is one.
		if (timed || due < count)
			due = at;
	}
	return due;
}

size_t block_summarise(struct block_summary *summary, const struct block_header *header, size_t slot_count,
		       const struct clock *clock, uint64_t until_ticks)
{
	uint16_t lasting[MOST_NOTED_LASTING];
	size_t count = lasting_recall(header, slot_count, lasting);
	struct slot *slots = summary->slots + summary->count;
	if (summary->count + count > ARRAY_SIZE(summary->slots))
		return 0;
	for (size_t i = 0; i < count; i++)
		slots[i] = block_slots(header)[lasting[count - 1 - i]];
	if (block_count_due(clock, until_ticks, slots, count) < count)
		return 0;
	summary->count += count;
	return count;
}
