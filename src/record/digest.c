#include "record/digest.h"

#include "record/translate.h"

enum {
	// A longer chain of tail calls is a cycle, which folds.
	LONGEST_CHAIN = 64,
	STRIDE = 16,
};

void digest_deinit(struct digest *digest)
{
	live_walk_destroy(digest->walk);
	VEC_FREE(&digest->kept);
	VEC_FREE(&digest->more);
}

void digest_keep(struct digest *digest, struct thread_transcript *thread, const struct point_event *event,
		 uint64_t time_ns)
{
	size_t more_size = event->kind >= FIRST_EVENT_WITH_MORE ? event->more->count : 0;
	thread->kept_ns = MAX(thread->kept_ns, time_ns);
	VEC_PUSH(&digest->kept, (struct kept_event){thread->kept_ns, event->value, thread->thread,
						    (uint32_t)digest->kept.count, event->kind, event->detail, event->sp,
						    (uint32_t)digest->more.count, (uint32_t)more_size});
	if (more_size)
		bytes_append(&digest->more, event->more->items, more_size);
}

static inline bool are_all_below(const volatile struct slot *slots, uint32_t sp)
{
	uint32_t signs = UINT32_MAX;
#pragma GCC unroll 16
	for (size_t i = 0; i < STRIDE; i++)
		signs &= slots[i].sp - sp;
	return (int32_t)signs < 0;
}

// Whatever happens at some depth ends every deeper call. So, going backwards, an event matters only if it is higher
// than all later ones, or as high with no exit there in between. Returns how many do, latest first.
static size_t find_marks(const volatile struct slot *slots, size_t count, uint16_t *marks)
{
	size_t found = 0, at = count;
	while (at && WORD_KIND(slots[at - 1].word) > WORD_TAIL_INDIRECT)
		at--;
	uint32_t level = at ? slots[at - 1].sp : 0, lowest = level, chain = 0;
	while (at) {
		if (at % STRIDE == 0 && are_all_below(slots + at - STRIDE, lowest)) {
			at -= STRIDE;
			continue;
		}
		uint32_t sp = slots[--at].sp;
		if (LIKELY((int32_t)(sp - lowest) < 0))
			continue;
		uint32_t kind = WORD_KIND(slots[at].word);
		if (kind > WORD_TAIL_INDIRECT)
			continue;
		marks[found++] = (uint16_t)at;
		chain = sp == level ? chain + 1 : 0;
		level = sp;
		lowest = sp + (kind == WORD_EXIT || kind == WORD_TAIL_BLIND || chain >= LONGEST_CHAIN);
	}
	return found;
}

static bool is_too_long(const struct digest *digest, const volatile struct slot *slots, size_t count)
{
	size_t last = count - 1, first = slots_next_timed(slots, 0, last);
	while (first < last && !slot_has_time(slots[last].word))
		last--;
	return slots[last].ticks - slots[first].ticks > digest->resolution;
}

void digest_thin(struct digest *digest, struct sink *sink, struct code_views *code, struct thread_transcript *thread,
		 const volatile struct slot *slots, size_t count)
{
	if (count > 2 && digest->resolution && is_too_long(digest, slots, count)) {
		// A value stays with its event.
		size_t half = count / 2 + (slots[count / 2 - 1].word == WORD_VALUE);
		digest_thin(digest, sink, code, thread, slots, half);
		digest_thin(digest, sink, code, thread, slots + half, count - half);
		return;
	}
	uint16_t marks[BLOCK_SIZE / SLOT_SIZE];
	for (size_t left = find_marks(slots, count, marks); left--;) {
		const volatile struct slot *slot = &slots[marks[left]];
		struct point_event event = {.sp = slot->sp + thread->go.shift};
		uint32_t word = slot->word;
		if (word == WORD_TAIL_INDIRECT)
			word = translate_tail_call(code, marks[left] ? slot[-1].ticks : 0);
		if (translate_call(sink, word, &event))
			digest_keep(digest, thread, &event, clock_time_ns(&sink->clock, slot->ticks));
	}
}

static int compare_kept(const void *left, const void *right)
{
	const struct kept_event *a = left, *b = right;
	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns) : COMPARE(a->order, b->order);
}

void digest_end_round(struct digest *digest)
{
	bool sorted = true;
	for (size_t i = 1; i < digest->kept.count; i++)
		sorted &= digest->kept.items[i].time_ns >= digest->kept.items[i - 1].time_ns;
	if (!sorted)
		VEC_SORT(&digest->kept, compare_kept);
	VEC_EACH(kept, &digest->kept) {
		struct cursor more =
			cursor_over(kept->more_size ? digest->more.items + kept->more_offset : NULL, kept->more_size);
		live_walk_event(digest->walk, kept->thread,
				&(struct event){kept->kind, kept->detail, kept->sp, kept->time_ns, kept->value, more});
		digest->latest_ns = MAX(digest->latest_ns, kept->time_ns);
	}
	digest->kept.count = digest->more.count = 0;
}
