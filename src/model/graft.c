#include "model/graft.h"

#include "trace/places.h"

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

// A stretch of unknown code is one frame. `*stand_in` is what to call that.
static void push_frame(const struct trace *trace, index_vec *frames, uint32_t function, uint32_t *stand_in)
{
	bool is_known = function != NO_INDEX;
	bool continues_stretch = frames->count && VEC_LAST(frames) == *stand_in;
	if (is_known || !continues_stretch)
		VEC_PUSH(frames, is_known ? function : *stand_in);
	if (is_known)
		*stand_in = trace_stand_in(trace, STAND_IN_UNKNOWN);
}

// Outermost first. There is at least one.
static void list_frames(const struct trace *trace, const struct cpu_sample *sample, index_vec *frames)
{
	uint32_t stand_in =
		trace_stand_in(trace, sample->flags & SAMPLE_IN_KERNEL ? STAND_IN_KERNEL : STAND_IN_UNKNOWN);
	uint32_t at = trace_stack_of(trace, sample->unwound);
	frames->count = 0;
	if (sample->place) {
		const struct unwound_frame *innermost = &trace->unwound.items[sample->unwound - 1];
		struct source_line lines[MAX_INLINE_DEPTH];
		size_t count = places_expand(trace, innermost->function, sample->place, lines);
		for (size_t i = 0; i < count; i++)
			push_frame(trace, frames, lines[i].function, &stand_in);
		at = trace_stack_of(trace, innermost->caller);
	}
	for (size_t steps = 0; at && steps < MOST_FRAMES; steps++, at = trace->frames.items[at - 1].caller)
		push_frame(trace, frames, trace->frames.items[at - 1].function, &stand_in);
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

// An interpreter's own calls say nothing of the functions that it runs. So the frames count from the first of those on,
// below the last call that leads to it.
static struct joint keep_interpreted(const struct walk *walk, const struct open_call *calls, struct joint joint)
{
	const index_vec *frames = &walk->graft.frames;
	size_t first = 0;
	while (first < joint.first_frame && !trace_is_interpreted(walk->trace, frames->items[first]))
		first++;
	if (first == joint.first_frame)
		return joint;
	struct joint outer = {0};
	for (size_t call = 0; call < joint.call_count; call++) {
		size_t at = outer.first_frame;
		while (at < first && frames->items[at] != calls[call].function)
			at++;
		bool has_jumped = calls[call].tail_call_at ||
				  (call + 1 < joint.call_count && calls[call + 1].sp == calls[call].sp);
		if (at < first && calls[call].shown)
			outer = (struct joint){.call_count = call + 1, .first_frame = at + 1};
		else if (at == first && !has_jumped && outer.call_count)
			break;
	}
	return outer;
}

static void involve(struct walk *walk, uint32_t function)
{
	struct graft_room *room = &walk->graft;
	if (room->marks.items[function] == walk->summary.samples)
		return;
	room->marks.items[function] = walk->summary.samples;
	VEC_PUSH(&room->involved, function);
}

static void involve_call(struct walk *walk, const struct open_call *calls, size_t index)
{
	uint32_t inlined[MAX_INLINE_DEPTH];
	size_t count = call_list_inlined(walk->trace, calls, index, inlined);
	for (size_t i = 0; i < count; i++)
		involve(walk, inlined[i]);
	involve(walk, calls[index].function);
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
			involve_call(walk, calls, i);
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

static void read_stack(const struct trace *trace, const struct event *event, struct cpu_sample *sample)
{
	struct cursor more = event->more;
	uint64_t frame = cursor_uleb(&more);
	uint64_t place = cursor_uleb(&more);
	if (frame - 1 >= trace->unwound.count)
		return;
	sample->unwound = (uint32_t)frame;
	if (place - 1 < trace->places.count)
		sample->place = (uint32_t)place;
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

	struct cpu_sample sample = {
		.thread = thread->index,
		.task = task_on_thread(thread->index, is_late ? 0 : thread->task_id),
		.current = is_late ? NULL : thread->task,
		.time_ns = event->time_ns,
		.ns = MIN(event->value, LONGEST_SAMPLE_NS),
		.flags = event->detail,
		.calls = calls,
		.function = NO_INDEX,
	};
	read_stack(walk->trace, event, &sample);
	list_frames(walk->trace, &sample, &room->frames);
	struct joint joint = find_joint(room, calls, call_count, event->detail & SAMPLE_WHOLE);
	sample.traced = joint.call_count ? calls[joint.call_count - 1].function : NO_INDEX;
	sample.call_id = joint.call_count ? calls[joint.call_count - 1].id : 0;
	sample.call_tag = joint.call_count ? calls[joint.call_count - 1].tag : NO_INDEX;
	joint = keep_interpreted(walk, calls, joint);
	sample.call_count = joint.call_count;
	sample.tag = joint.call_count ? calls[joint.call_count - 1].tag : NO_INDEX;
	bool is_in_place = filter_frames(walk, joint, calls, find_outer_place(walk, calls, call_count));
	room->steps += call_count;
	if (room->steps > STEPS_AT_FIRST + walk->summary.samples * STEPS_PER_SAMPLE)
		walk_give_up(walk, "its samples lie deeper in calls than weft can follow");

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
