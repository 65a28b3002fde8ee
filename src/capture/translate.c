#include "capture/translate.h"

#include "features/go/point_ids.h"
#include "features/locks/point_ids.h"
#include "features/sched/point_ids.h"
#include "features/values/point_ids.h"

enum {
	// In ticks. A shorter one does not make a call look slow.
	NOTABLE_STALL = 1 << 17
};

void thread_transcript_deinit(struct thread_transcript *thread)
{
	VEC_FREE(&thread->go.callbacks);
	VEC_FREE(&thread->reads);
	map_deinit(&thread->waits.stack_by_context);
}

static bool is_wait_point(uint32_t word)
{
	return WORD_KIND(word) == WORD_POINT &&
	       (point_feature(word) == FEATURE_LOCKS || point_feature(word) == FEATURE_SCHED ||
		go_point_is_of_lock(point_id(word)));
}

bool slot_moves_stack(const struct thread_transcript *thread, uint32_t word)
{
	if (word == WORD(WORD_NOTE, NOTE_STALL))
		return thread->scouts && thread->values[0] >= NOTABLE_STALL;
	return WORD_KIND(word) == WORD_SWITCH || WORD_KIND(word) == WORD_NOTE ||
	       (WORD_KIND(word) == WORD_POINT && point_feature(word) == FEATURE_GO && !is_wait_point(word));
}

uint32_t translate_tail_call(struct code_views *code, uint64_t target)
{
	uint64_t *cached = &code->cache[hash_u64(target) % TARGET_CACHE_SIZE];
	if (*cached >> 1 != target) {
		struct code_place at = code_views_locate(code, target);
		*cached = target << 1 | (at.view && bitmap_has(at.view->coverage, at.function));
	}
	return *cached & 1 ? WORD_TAIL : WORD_TAIL_BLIND;
}

bool translate_call(struct sink *sink, uint32_t word, struct point_event *event)
{
	if (WORD_KIND(word) == WORD_ENTER) {
		event->kind = EVENT_ENTER;
		event->detail = sink_function(sink, WORD_DETAIL(word));
		return event->detail != NO_INDEX;
	}
	event->kind = word == WORD_EXIT ? EVENT_EXIT : word == WORD_TAIL ? EVENT_TAIL : EVENT_TAIL_BLIND;
	return word == WORD_EXIT || word == WORD_TAIL || word == WORD_TAIL_BLIND;
}

static bool translate_note(struct sink *sink, struct thread_transcript *thread, uint32_t note,
			   struct point_event *event)
{
	static const uint8_t kinds[] = {
		[NOTE_STALL] = EVENT_STALL, [NOTE_LOST] = EVENT_LOST, [NOTE_SIGNAL_STACK] = EVENT_SIGNAL_STACK,
		[NOTE_SPAWN] = EVENT_SPAWN, [NOTE_BORN] = EVENT_BORN, [NOTE_END] = EVENT_END};
	if (note >= ARRAY_SIZE(kinds))
		return false;
	event->kind = kinds[note];
	event->value = thread->values[0];
	if (note == NOTE_STALL)
		thread->stalled_ns += event->value =
			MIN(clock_duration_ns(&sink->clock, event->value), clock_latest_ns(&sink->clock));
	sink->stalled_ns += note == NOTE_STALL ? event->value : 0;
	if (note == NOTE_LOST && !thread->scouts)
		sink->noted_lost += MIN(event->value, UINT32_MAX);
	thread->ended |= note == NOTE_END;
	return true;
}

static bool translate_switch(const struct thread_transcript *thread, uint32_t details, struct point_event *event)
{
	event->kind = details == SWITCH_BEGINS ? EVENT_SUSPEND : EVENT_SWITCH;
	event->detail = (details & SWITCH_RETURNS ? EVENT_SWITCH_RETURNS : 0) |
			(details & SWITCH_SAVES ? EVENT_SWITCH_SAVES : 0);
	event->value = thread->values[0] + (uint64_t)(int64_t)(int32_t)thread->go.shift;
	return details <= SWITCH_BEGINS;
}

static bool translate_captured(struct sink *sink, struct thread_transcript *thread, uint32_t word,
			       struct raw_point point, struct point_event *event)
{
	bool is_marker = WORD_KIND(word) == WORD_POINT;
	point.id = point_argument(word);
	if (is_marker ? point.id >= sink->markers : !translate_call(sink, word, event))
		return false;
	event->kind = is_marker ? EVENT_STATIC_PROBE : event->kind == EVENT_ENTER ? EVENT_ENTER_WITH : EVENT_EXIT_WITH;
	event->detail = is_marker ? point.id : event->detail;
	event->value = point.count;
	for (size_t i = 0; i < point.count; i++)
		bytes_sleb(event->more, (int64_t)point.values[i]);
	bytes_append(event->more, thread->reads.items, thread->reads.count);
	thread->reads.count = 0;
	return true;
}

static bool translate_event(struct sink *sink, struct code_views *code, struct thread_transcript *thread,
			    struct slot *slot, struct raw_point point, struct point_event *event)
{
	sink->more.count = 0;
	*event = (struct point_event){EVENT_PROBE, .sp = thread->sp, .more = &sink->more};
	if (is_wait_point(slot->word))
		return waits_translate(sink, code, &thread->waits, point, event);
	if (WORD_KIND(slot->word) == WORD_POINT && point_feature(slot->word) == FEATURE_GO)
		return go_translate(sink, code, &thread->go, point, event);
	// Its thread was in the probe when the function was demoted.
	if (WORD_KIND(slot->word) == WORD_COUNT) {
		*event = (struct point_event){EVENT_COUNT, sink_function(sink, counted_id(slot->word)), thread->sp, 1};
		return event->detail != NO_INDEX;
	}
	event->sp = slot->sp + thread->go.shift;
	if (WORD_KIND(slot->word) == WORD_POINT || (point.count && WORD_KIND(slot->word) <= WORD_EXIT))
		return translate_captured(sink, thread, slot->word, point, event);
	if (slot->word == WORD_TAIL_INDIRECT)
		slot->word = translate_tail_call(code, thread->values[0]);
	return WORD_KIND(slot->word) == WORD_SWITCH ? translate_switch(thread, point.id, event)
	       : WORD_KIND(slot->word) == WORD_NOTE ? translate_note(sink, thread, point.id, event)
						    : translate_call(sink, slot->word, event);
}

enum translation translate_slot(struct sink *sink, struct code_views *code, struct thread_transcript *thread,
				struct slot *slot, struct point_event *event)
{
	if (slot->word == WORD_VALUE) {
		thread->value_count = thread->value_count < MAX_EVENT_VALUES ? thread->value_count : 0;
		thread->values[thread->value_count++] = slot->ticks;
		thread->value_sp = slot->sp;
		return TRANSLATED_NOTHING;
	}
	if (slot->word == WORD_BYTES) {
		thread->reads.count = thread->reads.count < BLOCK_SIZE ? thread->reads.count : 0;
		bytes_append(&thread->reads, &slot->ticks, MIN(slot->sp, sizeof(slot->ticks)));
		return TRANSLATED_NOTHING;
	}
	struct raw_point point = {WORD_DETAIL(slot->word), slot->sp, thread->values, thread->value_count};
	thread->value_count = 0;
	if (WORD_KIND(slot->word) == WORD_UNTIMED && !thread->scouts)
		waits_begin_lock(sink, code, &thread->waits, *slot, thread->values[0], thread->value_sp);
	if (WORD_KIND(slot->word) == WORD_UNTIMED || (thread->scouts && is_wait_point(slot->word)))
		return TRANSLATED_NOTHING;
	return translate_event(sink, code, thread, slot, point, event) ? TRANSLATED_EVENT : TRANSLATED_NONSENSE;
}
