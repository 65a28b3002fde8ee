#include "model/graft.h"

// A few bytes of a trace can stand for millions of samples, so what they can make a reader do is limited.
enum {
	MOST_FRAMES = 4096,
	STEPS_PER_SAMPLE = 1024,
};

static const uint64_t STEPS_AT_FIRST = UINT64_C(1) << 31;
static const uint64_t LONGEST_SAMPLE_NS = UINT64_C(1) << 40;

// So many of the open calls lead to the frames from this one on.
struct joint {
	size_t call_count, first_frame;
};

// Outermost first. There is at least one, and a stretch of unknown code is one.
static void list_frames(const struct trace *trace, const struct event *event, index_vec *frames)
{
	struct cursor more = event->more;
	uint64_t innermost = cursor_uleb(&more);
	bool is_in_kernel = event->detail & SAMPLE_IN_KERNEL;
	uint32_t stand_in = trace_stand_in(trace, is_in_kernel ? STAND_IN_KERNEL : STAND_IN_UNKNOWN);
	uint32_t at = innermost <= trace->frames.count ? (uint32_t)innermost : 0;
	frames->count = 0;
	for (size_t steps = 0; at && steps < MOST_FRAMES; steps++) {
		const struct trace_frame *frame = &trace->frames.items[at - 1];
		bool is_known = frame->function != NO_INDEX;
		bool continues_stretch = frames->count && VEC_LAST(frames) == stand_in;
		if (is_known || !continues_stretch)
			VEC_PUSH(frames, is_known ? frame->function : stand_in);
		if (is_known)
			stand_in = trace_stand_in(trace, STAND_IN_UNKNOWN);
		at = frame->caller;
	}
	if (!frames->count)
		VEC_PUSH(frames, stand_in);
	for (size_t i = 0, j = frames->count - 1; i < j; i++, j--) {
		uint32_t inner = frames->items[i];
		frames->items[i] = frames->items[j];
		frames->items[j] = inner;
	}
}

// The place just after the function's innermost frame, or 0 if it has none.
static size_t find_frame(struct graft_room *room, uint32_t function)
{
	size_t after = room->frames.count;
	while (after && room->frames.items[after - 1] != function)
		after--;
	room->steps += room->frames.count - after;
	return after;
}

// A hidden call is as if never traced.
static size_t count_to_shown(const struct open_call *calls, size_t count)
{
	while (count && !calls[count - 1].shown)
		count--;
	return count;
}

static struct joint find_joint(struct graft_room *room, const struct open_call *calls, size_t count, bool is_whole)
{
	size_t innermost = count_to_shown(calls, count);
	// A call that may have ended unseen is no evidence. If it still runs, the frames have it.
	size_t sure = innermost;
	while (sure && calls[sure - 1].spans_loss)
		sure = count_to_shown(calls, sure - 1);
	for (size_t at = sure; at && sure - at < MOST_FRAMES; at = count_to_shown(calls, at - 1)) {
		size_t after = find_frame(room, calls[at - 1].function);
		if (after)
			return (struct joint){.call_count = sure, .first_frame = after};
		// One that has left by a tail call has no frame, so what it jumped to follows its caller's.
		bool has_jumped = calls[at - 1].tail_call_at || (at < count && calls[at].sp == calls[at - 1].sp);
		if (!has_jumped)
			break;
	}
	if (sure == innermost || is_whole)
		return (struct joint){.call_count = sure};
	return (struct joint){.call_count = innermost, .first_frame = find_frame(room, calls[innermost - 1].function)};
}

static void involve(struct walk *walk, uint32_t function)
{
	struct graft_room *room = &walk->graft;
	if (room->marks.items[function] == walk->summary.samples)
		return;
	room->marks.items[function] = walk->summary.samples;
	VEC_PUSH(&room->involved, function);
}

// The RULES_OF_PLACE that the outermost frame is within: those of the open calls that were not unwound.
static uint8_t find_outer_place(const struct walk *walk, const struct open_call *calls, size_t count)
{
	if (!count || !walk->rules.needed_place)
		return 0;
	uint8_t unwound = 0;
	VEC_EACH(function, &walk->graft.frames)
		unwound |= walk->rules.by_function.items[*function] & RULES_OF_PLACE;
	return calls[count - 1].within & ~unwound;
}

// Fills `shown` and `involved`. Returns whether the innermost frame is in a place that the filters allow.
static bool filter_frames(struct walk *walk, struct joint joint, const struct open_call *calls, uint8_t within)
{
	struct graft_room *room = &walk->graft;
	VEC_EXTEND_TO(&room->marks, walk->trace->functions.count);
	room->shown.count = 0;
	room->involved.count = 0;
	for (size_t i = 0; i < joint.call_count; i++)
		if (calls[i].shown)
			involve(walk, calls[i].function);
	for (size_t i = 0; i < room->frames.count; i++) {
		uint32_t function = room->frames.items[i];
		uint8_t rule = walk->rules.by_function.items[function];
		within |= rule & RULES_OF_PLACE;
		if (joint.call_count && i >= joint.first_frame)
			within |= calls[joint.call_count - 1].within;
		if (!(rule & RULE_SHOWN) || !rules_allow_place(&walk->rules, within))
			continue;
		involve(walk, function);
		if (i >= joint.first_frame)
			VEC_PUSH(&room->shown, function);
	}
	return joint.call_count || rules_allow_place(&walk->rules, within);
}

void graft_sample(struct walk *walk, const struct thread_state *thread, const struct event *event)
{
	struct graft_room *room = &walk->graft;
	bool is_late = event->detail & SAMPLE_LATE;
	// Which task the thread ran then is not known.
	if (is_late && filter_picks_tasks(walk->rules.filter))
		return;
	bool has_calls = thread->stack && !is_late;
	const struct open_call *calls = has_calls ? thread->stack->calls.items : NULL;
	size_t call_count = has_calls ? thread->stack->calls.count : 0;

	list_frames(walk->trace, event, &room->frames);
	struct joint joint = find_joint(room, calls, call_count, event->detail & SAMPLE_WHOLE);
	bool is_in_place = filter_frames(walk, joint, calls, find_outer_place(walk, calls, call_count));
	room->steps += call_count;
	if (room->steps > STEPS_AT_FIRST + walk->summary.samples * STEPS_PER_SAMPLE)
		walk_give_up(walk, "its samples lie deeper in calls than weft can follow");

	const struct open_call *innermost = joint.call_count ? &calls[joint.call_count - 1] : NULL;
	struct cpu_sample sample = {
		.thread = thread->index,
		.task = task_on_thread(thread->index, is_late ? 0 : thread->task_id),
		.current = is_late ? NULL : thread->task,
		.time_ns = event->time_ns,
		.ns = MIN(event->value, LONGEST_SAMPLE_NS),
		.flags = event->detail,
		.calls = calls,
		.call_count = joint.call_count,
		.traced = innermost ? innermost->function : NO_INDEX,
		.tag = innermost ? innermost->tag : NO_INDEX,
		.function = NO_INDEX,
	};
	bool is_in_weft = event->detail & SAMPLE_IN_WEFT;
	if (!is_in_weft) {
		sample.frames = room->shown.items;
		sample.frame_count = room->shown.count;
		sample.function = room->shown.count ? VEC_LAST(&room->shown) : sample.traced;
		sample.involved = room->involved.items;
		sample.involved_count = room->involved.count;
	}
	if (is_in_weft ? is_in_place : sample.function != NO_INDEX)
		walk->visitor->sample(walk->visitor, &sample);
}

void graft_deinit(struct graft_room *room)
{
	VEC_FREE(&room->frames);
	VEC_FREE(&room->shown);
	VEC_FREE(&room->involved);
	VEC_FREE(&room->marks);
}
