#include "trace/places.h"

// A small file can claim that each of its frames is many.
enum {
	MOST_FRAMES = 1 << 24
};

static struct source_line line_of(const struct trace *trace, const struct trace_position *position, uint32_t holder)
{
	return (struct source_line){
		.function = position->function == NO_INDEX ? holder : position->function,
		.line = position->line,
		.file = position->file == NO_INDEX ? NULL : trace->texts.items[position->file],
	};
}

size_t places_expand(const struct trace *trace, uint32_t function, uint32_t place,
		     struct source_line lines[MAX_INLINE_DEPTH])
{
	const struct trace_place *known = place ? &trace->places.items[place - 1] : NULL;
	lines[0] = (struct source_line){.function = function};
	if (trace_is_interpreted(trace, function)) {
		lines[0].file = trace->functions.items[function].file;
		lines[0].line = known ? (uint32_t)known->address : 0;
		return !trace->is_native_only;
	}
	size_t count = 0;
	for (uint32_t at = known ? known->position : 0; at; at = trace->positions.items[at - 1].caller) {
		const struct trace_position *position = &trace->positions.items[at - 1];
		if (!trace->is_native_only || !position->caller)
			lines[count++] = line_of(trace, position, function);
	}
	return MAX(count, 1);
}

size_t places_between(const struct trace *trace, uint32_t caller, uint32_t callee, uint32_t functions[MAX_INLINE_DEPTH])
{
	uint32_t innermost = map_get(&trace->position_by_call, places_call_key(caller, callee));
	if (innermost == NO_INDEX || trace->is_native_only)
		return 0;
	const struct trace_position *positions = trace->positions.items;
	size_t count = 0;
	for (uint32_t at = innermost; positions[at].caller; at = positions[at].caller - 1)
		count++;
	size_t left = count;
	for (uint32_t at = innermost; left; at = positions[at].caller - 1)
		functions[--left] = positions[at].function;
	return count;
}

uint32_t places_obtain_frame(trace_frame_vec *frames, struct map *frame_by_key, uint32_t caller, uint32_t function)
{
	uint64_t key = (uint64_t)caller << 32 | function;
	uint32_t frame = map_get(frame_by_key, key);
	if (frame == NO_INDEX) {
		frame = (uint32_t)frames->count;
		map_put(frame_by_key, key, frame);
		VEC_PUSH(frames, (struct trace_frame){.caller = caller, .function = function});
	}
	return frame + 1;
}

// An address that never got a name, and that no known function has called, may have been no caller at all.
static bool is_mere_guess(const struct trace *trace, const struct unwound_frame *frame, const struct source_line *line)
{
	bool has_known_caller = frame->stack && trace->frames.items[frame->stack - 1].function != NO_INDEX;
	return frame->place && line->function == NO_INDEX && !has_known_caller;
}

static void note_interpreter(struct trace *trace, const struct unwound_frame *frame)
{
	uint32_t caller = frame->caller ? trace->unwound.items[frame->caller - 1].function : NO_INDEX;
	if (frame->stack && trace_is_interpreted(trace, frame->function) && trace_has_address(trace, caller))
		trace->modules.items[trace->functions.items[caller].module].interprets = !trace->is_native_only;
}

void places_make_frames(struct trace *trace)
{
	AUTO(map_deinit) struct map frame_by_key = {0};
	struct source_line lines[MAX_INLINE_DEPTH];
	trace->frames.count = 0;
	VEC_EACH(frame, &trace->unwound) {
		uint32_t place = trace->frames.count < MOST_FRAMES ? frame->place : 0;
		frame->stack = trace_stack_of(trace, frame->caller);
		size_t count = places_expand(trace, frame->function, place, lines);
		if (count && is_mere_guess(trace, frame, lines))
			continue;
		note_interpreter(trace, frame);
		while (count--)
			frame->stack =
				places_obtain_frame(&trace->frames, &frame_by_key, frame->stack, lines[count].function);
	}
}
