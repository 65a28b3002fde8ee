#include "layout/hops.h"

#include <string.h>

_Static_assert(MACHINE_SHORT_REACH_BACK + MACHINE_SHORT_REACH_AHEAD < 1 << 8, "a hop is kept in a byte");

static bool needs_hop(const struct survey *survey, uint32_t index)
{
	enum detour detour = windows_detour(survey, index);
	return detour == DETOUR_SHORT || (detour == DETOUR_BRANCH && windows_is_stuck(survey, index));
}

static void find_free_bytes(struct hops *hops)
{
	const struct survey *survey = &hops->windows->survey;
	uint32_t covered = 0;
	memset(hops->free, 0, survey->function->reach);
	for (uint32_t i = 0; i < survey->count; i++) {
		const struct instruction *instruction = &survey->instructions[i];
		if (!survey->states[i].moved && !survey->states[i].spare)
			continue;
		enum detour detour = windows_detour(survey, i);
		if (detour == DETOUR_NEAR || detour == DETOUR_SHORT)
			covered = instruction->offset +
				  (detour == DETOUR_NEAR ? MACHINE_JUMP_SIZE : MACHINE_SHORT_JUMP_SIZE);
		for (uint32_t at = instruction->offset; at < instruction_end(instruction); at++)
			hops->free[at] = at >= covered;
	}
}

static uint32_t hop_origin(const struct survey *survey, uint32_t index)
{
	const struct instruction *instruction = &survey->instructions[index];
	return survey->states[index].moved ? instruction->offset + MACHINE_SHORT_JUMP_SIZE
					   : instruction_end(instruction);
}

static bool is_free(const struct hops *hops, int64_t offset)
{
	const struct function *function = hops->windows->survey.function;
	if (offset >= 0 && offset < function->reach)
		return hops->free[offset];
	uint64_t address = function->address + (uint64_t)offset;
	VEC_EACH(taken, &hops->taken)
		if (address - *taken < MACHINE_JUMP_SIZE)
			return false;
	return hops->spare->may_borrow && bitmap_has(&hops->spare->free, address);
}

// Short branches to one instruction can share a long jump.
static bool share_hop(struct survey *survey, uint32_t index)
{
	struct instruction_state *state = &survey->states[index];
	if (state->moved)
		return false;
	for (uint32_t other = survey->states[state->target].first_branch; other != NO_INDEX;
	     other = survey->states[other].next_branch) {
		if (other >= index || !windows_is_stuck(survey, other))
			continue;
		int64_t long_jump = (int64_t)hop_origin(survey, other) + survey->states[other].hop;
		int64_t hop = long_jump - hop_origin(survey, index);
		if (hop >= -MACHINE_SHORT_REACH_BACK && hop <= MACHINE_SHORT_REACH_AHEAD) {
			state->hop = (int8_t)hop;
			return true;
		}
	}
	return false;
}

static bool place_hop(struct hops *hops, uint32_t index)
{
	struct survey *survey = &hops->windows->survey;
	if (share_hop(survey, index))
		return true;
	int64_t origin = hop_origin(survey, index);
	int streak = 0; // of free bytes
	for (int distance = -MACHINE_SHORT_REACH_BACK; distance < MACHINE_SHORT_REACH_AHEAD + MACHINE_JUMP_SIZE;
	     distance++) {
		streak = is_free(hops, origin + distance) ? streak + 1 : 0;
		if (streak < MACHINE_JUMP_SIZE)
			continue;
		int64_t start = origin + distance - (MACHINE_JUMP_SIZE - 1);
		survey->states[index].hop = (int8_t)(start - origin);
		for (int64_t at = MAX(start, 0); at < start + MACHINE_JUMP_SIZE && at < survey->function->reach; at++)
			hops->free[at] = false;
		VEC_PUSH(&hops->taken, survey->function->address + (uint64_t)start);
		return true;
	}
	return false;
}

// Returns the first instruction whose hop finds no place, or NO_INDEX.
static uint32_t place_hops(struct hops *hops)
{
	find_free_bytes(hops);
	hops->taken.count = 0;
	for (uint32_t i = 0; i < hops->windows->survey.count; i++)
		if (needs_hop(&hops->windows->survey, i) && !place_hop(hops, i))
			return i;
	return NO_INDEX;
}

// Moves a stretch of ordinary instructions that starts at `first`, only for the bytes that this frees.
static bool try_donor(struct hops *hops, uint32_t first, uint32_t needy)
{
	struct windows *windows = hops->windows;
	const struct survey *survey = &windows->survey;
	size_t before = windows->moved.count;
	windows->may_hop = false;
	uint32_t size = 0;
	for (uint32_t i = first; size < 2 * MACHINE_JUMP_SIZE && i < survey->count; i++) {
		if (survey->states[i].moved || !windows_move(windows, i))
			break;
		size += survey->instructions[i].length;
		size_t extent = windows->moved.count;
		if (windows_settle(windows, before, 2) && place_hops(hops) > needy)
			return true;
		windows_undo_to(windows, extent);
	}
	windows_undo_to(windows, before);
	return false;
}

static bool make_spare_bytes(struct hops *hops, uint32_t needy)
{
	const struct survey *survey = &hops->windows->survey;
	int64_t origin = hop_origin(survey, needy);
	for (uint32_t i = 0; i < survey->count; i++) {
		int64_t distance = survey->instructions[i].offset - origin;
		if (distance >= -MACHINE_SHORT_REACH_BACK - MACHINE_JUMP_SIZE &&
		    distance <= MACHINE_SHORT_REACH_AHEAD && try_donor(hops, i, needy))
			return true;
	}
	return false;
}

// Moves a stretch that frees at least one jump's worth of bytes, if one starts at `first`.
static void donate_at(struct hops *hops, uint32_t first)
{
	struct windows *windows = hops->windows;
	const struct survey *survey = &windows->survey;
	size_t before = windows->moved.count;
	uint32_t size = 0;
	for (uint32_t i = first; size < 2 * MACHINE_JUMP_SIZE && i < survey->count; i++) {
		bool follows_gap = i > first && !windows_adjoins_next(survey, i - 1);
		if (survey->states[i].moved || follows_gap || !windows_move(windows, i))
			break;
		if (i > first && windows_needs_detour(survey, i))
			break;
		size += survey->instructions[i].length;
	}
	if (size < 2 * MACHINE_JUMP_SIZE)
		windows_undo_to(windows, before);
}

static void donate(struct hops *hops)
{
	const struct survey *survey = &hops->windows->survey;
	for (uint32_t i = 0; i < survey->count; i++) {
		uint32_t offset = survey->instructions[i].offset;
		if (offset < MACHINE_SHORT_REACH_AHEAD || survey->function->reach - offset < MACHINE_SHORT_REACH_AHEAD)
			donate_at(hops, i);
	}
}

bool hops_place(struct hops *hops, bool any_hops, bool generous)
{
	if (generous)
		donate(hops);
	if (!any_hops) {
		find_free_bytes(hops);
		return true;
	}
	for (uint32_t needy = place_hops(hops); needy != NO_INDEX; needy = place_hops(hops))
		if (!make_spare_bytes(hops, needy))
			return false;
	return true;
}

void hops_publish_spare_bytes(const struct hops *hops)
{
	const struct function *function = hops->windows->survey.function;
	VEC_EACH(start, &hops->taken)
		bitmap_fill(&hops->spare->free, *start, *start + MACHINE_JUMP_SIZE, false);
	for (uint32_t end = 0;;) {
		const uint8_t *next = memchr(hops->free + end, true, function->reach - end);
		if (!next)
			return;
		uint32_t start = (uint32_t)(next - hops->free);
		end = start;
		while (end < function->reach && hops->free[end])
			end++;
		bitmap_fill(&hops->spare->free, function->address + start, function->address + end, true);
	}
}
