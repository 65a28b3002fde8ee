#include "capture/stacks.h"

#include "capture/jit.h"
#include "capture/places.h"
#include "protocol/pool.h"

enum {
	MAX_CACHED_STACKS = 1 << 17,
	// A recording that has no end in sight keeps every frame, and a program that recurses can make new ones for
	// ever.
	MAX_FLIGHT_FRAMES = 1 << 18,
	// Samples make most of them, and the stack of a rare wait says more.
	MAX_FLIGHT_FRAMES_OF_SAMPLES = MAX_FLIGHT_FRAMES / 4 * 3,
};

static const uint32_t KEY_HAS_PLACE = 1U << 31;

// Here and below, frames, functions and places are numbers plus one, or 0. Returns 0 if there is no room.
static uint32_t obtain_frame(struct sink *sink, uint32_t caller, uint32_t function, uint32_t place, size_t most)
{
	uint64_t key = (uint64_t)caller << 32 | (place ? KEY_HAS_PLACE | place : function);
	uint32_t frame = map_get(&sink->frame_by_key, key);
	// Those with neither are no more than the functions.
	bool is_full = (sink->flight || sink->watcher) && (caller || place) && sink->frame_by_key.count >= most;
	if (frame == NO_INDEX && !is_full) {
		frame = trace_write_frame(sink->writer, caller, function, place);
		map_put(&sink->frame_by_key, key, frame);
	}
	return frame + 1;
}

// Functions say more than lines, so the last third of the room is for frames without a place.
static uint32_t add_callee(struct sink *sink, uint32_t caller, struct stack_entry entry, size_t most)
{
	uint32_t place = places_number(sink, entry);
	uint32_t stack = place ? obtain_frame(sink, caller, entry.function + 1, place, most / 3 * 2) : 0;
	if (place && !stack)
		places_note_loss(sink);
	if (!stack)
		stack = obtain_frame(sink, caller, entry.function + 1, 0, most);
	if (stack)
		return stack;
	sink_notice(sink,
		    "there are too many different stacks to keep, so newer waits and samples lack their outer frames");
	return obtain_frame(sink, 0, entry.function + 1, 0, most);
}

struct numbered_sample stacks_number_sample(struct sink *sink, const struct stack_entry *entries, size_t count)
{
	if (!count)
		return (struct numbered_sample){0};
	uint32_t frame = 0;
	while (--count)
		frame = add_callee(sink, frame, entries[count], MAX_FLIGHT_FRAMES_OF_SAMPLES);
	frame = add_callee(sink, frame, (struct stack_entry){.function = entries->function},
			   MAX_FLIGHT_FRAMES_OF_SAMPLES);
	return (struct numbered_sample){.frame = frame, .place = places_number(sink, *entries)};
}

static struct stack_entry entry_at(struct sink *sink, const struct code_views *code, uint64_t pc)
{
	struct code_place at = code_views_locate(code, pc);
	if (!at.view)
		return jit_entry(sink, (uint32_t)code->remote.pid, pc, sink->clock.latest.ns, false);
	if (at.function == NO_INDEX)
		return (struct stack_entry){.function = NO_INDEX};
	return (struct stack_entry){
		.function = dictionary_function_in(&sink->dictionary, at.view->module, at.function),
		.address = pc - at.view->bias,
	};
}

uint32_t stacks_number_woven(struct sink *sink, struct code_views *code, const struct raw_stack *raw)
{
	uint64_t hash = hash_mix(0, raw->count);
	for (size_t i = 0; i < raw->count + raw->word_count; i++)
		hash = hash_mix(hash, raw->pcs[i]);
	uint32_t stack = map_get(&code->stack_by_hash, hash);
	if (stack != NO_INDEX)
		return stack;

	struct stack_entry entries[MAX_STACK_ENTRIES];
	size_t count = MIN(raw->count, MAX_STACK_FRAMES);
	bool lasts = true; // other code may come to be at an address that no file has
	for (size_t i = count; i-- > 0;) {
		entries[i] = entry_at(sink, code, raw->pcs[i] - 1);
		lasts &= entries[i].address != 0;
	}
	if (raw->word_count)
		count = raw->weave(sink, code, raw->pcs + raw->count, raw->word_count, entries, count);
	for (stack = 0; count--;)
		stack = add_callee(sink, stack, entries[count], MAX_FLIGHT_FRAMES);
	if (code->stack_by_hash.count >= MAX_CACHED_STACKS)
		map_clear(&code->stack_by_hash);
	if (lasts)
		map_put(&code->stack_by_hash, hash, stack);
	return stack;
}

uint32_t stacks_number(struct sink *sink, struct code_views *code, const uint64_t *pcs, size_t count)
{
	return stacks_number_woven(sink, code, &(struct raw_stack){.pcs = pcs, .count = count});
}
