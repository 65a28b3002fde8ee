#include "capture/tracker.h"

void tracker_deinit(struct tracker *tracker)
{
	live_walk_destroy(tracker->walk);
	VEC_FREE(&tracker->kept);
	VEC_FREE(&tracker->more);
}

void tracker_keep(struct tracker *tracker, uint32_t thread, const struct point_event *event, uint64_t time_ns)
{
	size_t more_size = event->kind >= FIRST_EVENT_WITH_MORE ? event->more->count : 0;
	struct kept_event kept = {
		.time_ns = time_ns,
		.value = event->value,
		.thread = thread,
		.order = (uint32_t)tracker->kept.count,
		.kind = event->kind,
		.detail = event->detail,
		.sp = event->sp,
		.more_offset = (uint32_t)tracker->more.count,
		.more_size = (uint32_t)more_size,
	};
	VEC_PUSH(&tracker->kept, kept);
	if (more_size)
		bytes_append(&tracker->more, event->more->items, more_size);
}

bool tracker_is_too_long(const struct tracker *tracker, const volatile struct slot *slots, size_t count)
{
	size_t last = count - 1;
	size_t first = slots_next_timed(slots, 0, last);
	while (first < last && !slot_has_time(slots[last].word))
		last--;
	return slots[last].ticks - slots[first].ticks > tracker->resolution;
}

static int compare_kept(const void *left, const void *right)
{
	const struct kept_event *a = left, *b = right;
	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns) : COMPARE(a->order, b->order);
}

void tracker_end_round(struct tracker *tracker)
{
	VEC_SORT(&tracker->kept, compare_kept);
	VEC_EACH(kept, &tracker->kept) {
		struct cursor more =
			cursor_over(kept->more_size ? tracker->more.items + kept->more_offset : NULL, kept->more_size);
		struct event event = {
			.kind = kept->kind,
			.detail = kept->detail,
			.sp = kept->sp,
			.time_ns = kept->time_ns,
			.value = kept->value,
			.more = more,
		};
		live_walk_event(tracker->walk, kept->thread, &event);
		tracker->latest_ns = MAX(tracker->latest_ns, kept->time_ns);
	}
	tracker->kept.count = tracker->more.count = 0;
}
