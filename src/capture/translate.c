#include "capture/translate.h"

#include "protocol/points.h"

enum {
	// In ticks. A shorter one does not make a call look slow.
	NOTABLE_STALL = 1 << 17
};

// Those of the feature that a point belongs to.
static const struct capture_hooks *hooks_of(uint32_t word)
{
	static const struct capture_hooks none;
	size_t feature = point_feature(word);
	return feature < FEATURE_COUNT && FEATURES[feature]->capture ? FEATURES[feature]->capture : &none;
}

bool slot_moves_stack(const struct thread_transcript *thread, uint32_t word)
{
	if (word == WORD(WORD_NOTE, NOTE_STALL))
		return thread->is_preview && thread->values[0] >= NOTABLE_STALL;
	if (WORD_KIND(word) != WORD_POINT)
		return WORD_KIND(word) == WORD_SWITCH || WORD_KIND(word) == WORD_NOTE;
	const struct capture_hooks *hooks = hooks_of(word);
	return hooks->moves_stack && hooks->moves_stack(point_id(word));
}

bool translate_call(struct sink *sink, uint32_t word, struct point_event *event)
{
	if (WORD_KIND(word) == WORD_ENTER) {
		event->kind = EVENT_ENTER;
		event->detail = dictionary_function(&sink->dictionary, WORD_DETAIL(word));
		return event->detail != NO_INDEX;
	}
	switch (word) {
	case WORD_EXIT:
		event->kind = EVENT_EXIT;
		return true;
	case WORD_TAIL:
		event->kind = EVENT_TAIL;
		return true;
	case WORD_TAIL_BLIND:
		event->kind = EVENT_TAIL_BLIND;
		return true;
	default:
		return false;
	}
}

static bool translate_note(const struct transcriber *at, uint32_t note, struct point_event *event)
{
	static const uint8_t kinds[] = {
		[NOTE_STALL] = EVENT_STALL, [NOTE_LOST] = EVENT_LOST, [NOTE_SIGNAL_STACK] = EVENT_SIGNAL_STACK,
		[NOTE_SPAWN] = EVENT_SPAWN, [NOTE_BORN] = EVENT_BORN, [NOTE_END] = EVENT_END};
	struct sink *sink = at->sink;
	struct thread_transcript *thread = at->thread;
	if (note == NOTE_FOUND) {
		event->kind = EVENT_FOUND;
		event->detail = dictionary_function(&sink->dictionary, (uint32_t)thread->values[0]);
		return event->detail != NO_INDEX;
	}
	if (note >= ARRAY_SIZE(kinds))
		return false;
	event->kind = kinds[note];
	event->value = thread->values[0];
	if (note == NOTE_STALL) {
		event->value = MIN(clock_duration_ns(&sink->clock, event->value), clock_latest_ns(&sink->clock));
		thread->stalled_ns += event->value;
		sink->tallies.stalled_ns += event->value;
	}
	if (note == NOTE_LOST && !thread->is_preview)
		sink->tallies.noted_lost += MIN(event->value, UINT32_MAX);
	thread->has_news_of_loss |= note == NOTE_LOST;
	thread->ended |= note == NOTE_END;
	return true;
}

static bool translate_switch(const struct thread_transcript *thread, uint32_t details, struct point_event *event)
{
	event->kind = details == SWITCH_BEGINS ? EVENT_SUSPEND : EVENT_SWITCH;
	event->detail = (details & SWITCH_RETURNS ? EVENT_SWITCH_RETURNS : 0) |
			(details & SWITCH_SAVES ? EVENT_SWITCH_SAVES : 0);
	event->value = thread->values[0] + (uint64_t)(int64_t)(int32_t)thread->sp_shift;
	return details <= SWITCH_BEGINS;
}

static bool translate_point(const struct transcriber *at, uint32_t word, struct raw_point point,
			    struct point_event *event)
{
	const struct capture_hooks *hooks = hooks_of(word);
	if (!hooks->translate || !hooks->translate(at, point, event))
		return false;
	at->sink->tallies.points[point_feature(word)]++;
	return true;
}

// Its thread was in the probe when the function was demoted.
static bool translate_count(struct sink *sink, uint32_t word, struct point_event *event)
{
	event->kind = EVENT_COUNT;
	event->detail = dictionary_function(&sink->dictionary, counted_id(word));
	event->value = 1;
	return event->detail != NO_INDEX;
}

static bool translate_event(const struct transcriber *at, struct slot *slot, struct raw_point point,
			    struct point_event *event)
{
	struct thread_transcript *thread = at->thread;
	uint32_t kind = WORD_KIND(slot->word);
	at->sink->more.count = 0;
	*event = (struct point_event){.kind = EVENT_PROBE, .sp = thread->sp, .more = &at->sink->more};
	if (kind == WORD_POINT)
		return translate_point(at, slot->word, point, event);
	if (kind == WORD_COUNT)
		return translate_count(at->sink, slot->word, event);

	event->sp = slot->sp + thread->sp_shift;
	if (kind == WORD_SWITCH)
		return translate_switch(thread, WORD_DETAIL(slot->word), event);
	if (kind == WORD_NOTE)
		return translate_note(at, WORD_DETAIL(slot->word), event);
	if (slot->word == WORD_TAIL_INDIRECT)
		slot->word = translate_tail_call(at->code, thread->values[0]);
	if (!translate_call(at->sink, slot->word, event))
		return false;
	if (!point.count || kind > WORD_EXIT)
		return true;
	FEATURES_WITH(i, capture, add_payload)
		FEATURES[i]->capture->add_payload(at, point, event);
	return true;
}

// Returns false unless the slot only holds something for the event that follows.
static bool gather(struct thread_transcript *thread, const struct slot *slot)
{
	if (slot->word == WORD_VALUE) {
		if (thread->value_count == MAX_EVENT_VALUES)
			thread->value_count = 0;
		thread->values[thread->value_count++] = slot->ticks;
		thread->value_sp = slot->sp;
		return true;
	}
	if (slot->word == WORD_BYTES) {
		if (thread->bytes.count >= BLOCK_SIZE)
			thread->bytes.count = 0;
		bytes_append(&thread->bytes, &slot->ticks, MIN(slot->sp, sizeof(slot->ticks)));
		return true;
	}
	return false;
}

enum translation translate_slot(const struct transcriber *at, struct slot *slot, struct point_event *event)
{
	struct thread_transcript *thread = at->thread;
	if (gather(thread, slot))
		return TRANSLATED_NOTHING;
	uint32_t word = slot->word;
	struct raw_point point = {
		.id = point_id(word),
		.argument = point_argument(word),
		.sp = slot->sp,
		.ticks = slot->ticks,
		.values = thread->values,
		.count = thread->value_count,
	};
	enum translation translation = TRANSLATED_NOTHING;
	if (WORD_KIND(word) == WORD_UNTIMED) {
		if (!thread->is_preview && hooks_of(word)->note_untimed)
			hooks_of(word)->note_untimed(at, *slot);
	} else if (!thread->is_preview || WORD_KIND(word) != WORD_POINT || slot_moves_stack(thread, word)) {
		translation = translate_event(at, slot, point, event) ? TRANSLATED_EVENT : TRANSLATED_NONSENSE;
	}
	thread->value_count = thread->bytes.count = 0;
	return translation;
}
