#include "capture/tracker.h"

#include "capture/translate.h"
#include "protocol/lasting.h"

void tracker_deinit(struct tracker *digest)
{
	live_walk_destroy(digest->walk);
	VEC_FREE(&digest->kept);
	VEC_FREE(&digest->more);
}

void tracker_keep(struct tracker *digest, struct thread_transcript *thread, const struct point_event *event,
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

bool tracker_is_too_long(const struct tracker *digest, const volatile struct slot *slots, size_t count)
{
	size_t last = count - 1, first = slots_next_timed(slots, 0, last);
	while (first < last && !slot_has_time(slots[last].word))
		last--;
	return slots[last].ticks - slots[first].ticks > digest->resolution;
}

void tracker_thin(struct tracker *digest, struct sink *sink, struct code_views *code, struct thread_transcript *thread,
		  const volatile struct slot *slots, size_t count)
{
	if (count > 2 && digest->resolution && tracker_is_too_long(digest, slots, count)) {
		// A value stays with its event.
		size_t half = count / 2 + (slots[count / 2 - 1].word == WORD_VALUE);
		tracker_thin(digest, sink, code, thread, slots, half);
		tracker_thin(digest, sink, code, thread, slots + half, count - half);
		return;
	}
	uint16_t marks[BLOCK_SIZE / SLOT_SIZE];
	for (size_t left = lasting_find(slots, count, marks); left--;) {
		const volatile struct slot *slot = &slots[marks[left]];
		struct point_event event = {.sp = slot->sp + thread->go.shift};
		uint32_t word = slot->word;
		if (word == WORD_TAIL_INDIRECT)
			word = translate_tail_call(code, marks[left] ? slot[-1].ticks : 0);
		if (translate_call(sink, word, &event))
			tracker_keep(digest, thread, &event, clock_time_ns(&sink->clock, slot->ticks));
	}
}

static int compare_kept(const void *left, const void *right)
{
	const struct kept_event *a = left, *b = right;
	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns) : COMPARE(a->order, b->order);
}

void tracker_end_round(struct tracker *digest)
{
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
