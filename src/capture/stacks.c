#include "capture/stacks.h"

enum {
	MAX_CACHED_STACKS = 1 << 17,
	// A recording that has no end in sight keeps every frame, and a program that recurses can make new ones for
	// ever.
	MAX_FLIGHT_FRAMES = 1 << 18,
	// Samples make most of them, and the stack of a rare wait says more.
	MAX_FLIGHT_FRAMES_OF_SAMPLES = MAX_FLIGHT_FRAMES / 4 * 3,
};

// Returns the frame's number plus one, or 0 if there is no room for it.
static uint32_t obtain_frame(struct sink *sink, uint32_t caller, uint32_t function, size_t most)
{
	uint64_t key = (uint64_t)caller << 32 | function;
	uint32_t frame = map_get(&sink->frame_by_key, key);
	// Those without a caller are no more than the functions.
	bool is_full = (sink->flight || sink->watcher) && caller && sink->frame_by_key.count >= most;
	if (frame == NO_INDEX && !is_full) {
		frame = trace_write_frame(sink->writer, caller, function);
		map_put(&sink->frame_by_key, key, frame);
	}
	return frame + 1;
}

// Functions and frames are numbers plus one, or 0.
static uint32_t add_callee(struct sink *sink, uint32_t caller, uint32_t function, size_t most)
{
	uint32_t stack = obtain_frame(sink, caller, function, most);
	if (stack)
		return stack;
	sink_notice(sink,
		    "there are too many different stacks to keep, so newer waits and samples lack their outer frames");
	return obtain_frame(sink, 0, function, most);
}

uint32_t stacks_number_functions(struct sink *sink, const uint32_t *functions, size_t count)
{
	uint32_t stack = 0;
	while (count--)
		stack = add_callee(sink, stack, functions[count] + 1, MAX_FLIGHT_FRAMES_OF_SAMPLES);
	return stack;
}

uint32_t stacks_number(struct sink *sink, struct code_views *code, const uint64_t *pcs, size_t count)
{
	uint64_t hash = hash_mix(0, count);
	for (size_t i = 0; i < count; i++)
		hash = hash_mix(hash, pcs[i]);
	uint32_t stack = map_get(&code->stack_by_hash, hash);
	if (stack != NO_INDEX)
		return stack;
	for (stack = 0; count--;)
		stack = add_callee(sink, stack, code_views_number(code, &sink->dictionary, pcs[count] - 1),
				   MAX_FLIGHT_FRAMES);
	if (code->stack_by_hash.count >= MAX_CACHED_STACKS)
		map_clear(&code->stack_by_hash);
	map_put(&code->stack_by_hash, hash, stack);
	return stack;
}
