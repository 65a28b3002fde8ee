#include "layout/windows.h"

enum {
	SEARCH_STEPS = 300,
	SEARCH_DEPTH = 40,
	MAX_FAN_IN = 12
};

bool windows_adjoins_next(const struct survey *survey, uint32_t index)
{
	return index + 1 < survey->count &&
	       survey->instructions[index + 1].offset == instruction_end(&survey->instructions[index]);
}

static bool falls_in(const struct survey *survey, uint32_t index)
{
	return index > 0 && survey->states[index - 1].reached &&
	       instruction_continues(&survey->instructions[index - 1]) && windows_adjoins_next(survey, index - 1);
}

// A branch that stays, and that is too short to reach a stub.
bool windows_is_stuck(const struct survey *survey, uint32_t branch)
{
	return !survey->states[branch].moved && instruction_is_short_branch(&survey->instructions[branch]);
}

static unsigned count_stuck(const struct survey *survey, uint32_t index)
{
	unsigned count = 0;
	for (uint32_t branch = survey->states[index].first_branch; branch != NO_INDEX;
	     branch = survey->states[branch].next_branch)
		count += windows_is_stuck(survey, branch);
	return count;
}

static bool entered_directly(const struct survey *survey, uint32_t index)
{
	return survey->states[index].pinned || (falls_in(survey, index) && !survey->states[index - 1].moved);
}

// With `hops` set and no other way in, the short branches go through a long jump elsewhere and need no detour.
bool windows_needs_detour(const struct survey *survey, uint32_t index)
{
	return survey->states[index].moved &&
	       (entered_directly(survey, index) || (!survey->states[index].hops && count_stuck(survey, index)));
}

// The bytes that a detour may overwrite.
struct room {
	uint32_t size;
	uint32_t limit; // the instruction that ends them, or NO_INDEX
};

static struct room room_at(const struct survey *survey, uint32_t index)
{
	uint32_t size = survey->instructions[index].length;
	while (size < MACHINE_JUMP_SIZE && windows_adjoins_next(survey, index)) {
		const struct instruction_state *next = &survey->states[index + 1];
		if (!next->spare && (!next->moved || windows_needs_detour(survey, index + 1)))
			break;
		index++;
		size += survey->instructions[index].length;
	}
	return (struct room){.size = size, .limit = windows_adjoins_next(survey, index) ? index + 1 : NO_INDEX};
}

static bool is_settled(const struct windows *windows, uint32_t index)
{
	const struct survey *survey = &windows->survey;
	// A loop back to the first instruction is no call, so it must not come through the entry's detour.
	if (index == survey->entry && count_stuck(survey, index))
		return false;
	uint32_t needed = windows->may_hop ? MACHINE_SHORT_JUMP_SIZE : MACHINE_JUMP_SIZE;
	return !windows_needs_detour(survey, index) || room_at(survey, index).size >= needed;
}

bool windows_move(struct windows *windows, uint32_t index)
{
	struct instruction_state *state = &windows->survey.states[index];
	if (state->moved)
		return true;
	if (state->fixed || !state->reached)
		return false;
	state->moved = true;
	VEC_PUSH(&windows->moved, index);
	return true;
}

void windows_undo_to(struct windows *windows, size_t count)
{
	while (windows->moved.count > count)
		windows->survey.states[VEC_POP(&windows->moved)].moved = false;
}

static bool move_branches_to(struct windows *windows, uint32_t index)
{
	const struct survey *survey = &windows->survey;
	unsigned stuck = count_stuck(survey, index);
	if (!stuck || (stuck > MAX_FAN_IN && index != survey->entry))
		return false;
	for (uint32_t branch = survey->states[index].first_branch; branch != NO_INDEX;
	     branch = survey->states[branch].next_branch)
		if (windows_is_stuck(survey, branch) && !windows_move(windows, branch))
			return false;
	return true;
}

enum remedy {
	GROW_FORWARD,  // move the instruction after the detour's room
	GROW_BACKWARD, // move the one that falls into it, so that the detour is there
	MOVE_BRANCHES, // move the short branches to it, so that it needs none
	OPEN_NEXT,     // do that for the detour that ends its room
	REMEDY_COUNT
};

static bool apply_remedy(struct windows *windows, uint32_t detour, enum remedy remedy)
{
	const struct survey *survey = &windows->survey;
	const struct instruction_state *state = &survey->states[detour];
	uint32_t limit = room_at(survey, detour).limit;
	if (detour == survey->entry && count_stuck(survey, detour))
		return remedy == MOVE_BRANCHES && move_branches_to(windows, detour);
	switch (remedy) {
	case GROW_FORWARD:
		return limit != NO_INDEX && !survey->states[limit].moved && !survey->states[limit].pinned &&
		       windows_move(windows, limit);
	case GROW_BACKWARD:
		return !state->pinned && (detour != survey->entry || survey->checks_stack) &&
		       falls_in(survey, detour) && !state[-1].moved && windows_move(windows, detour - 1);
	case MOVE_BRANCHES:
		return !entered_directly(survey, detour) && move_branches_to(windows, detour);
	default:
		return limit != NO_INDEX && survey->states[limit].moved && !entered_directly(survey, limit) &&
		       move_branches_to(windows, limit);
	}
}

// Settles the instructions moved since `first`.
static bool search(struct windows *windows, size_t first, unsigned depth)
{
	while (first < windows->moved.count && is_settled(windows, windows->moved.items[first]))
		first++;
	if (first == windows->moved.count)
		return true;
	size_t before = windows->moved.count;
	for (enum remedy remedy = 0; remedy < REMEDY_COUNT && depth && windows->steps; remedy++) {
		if (apply_remedy(windows, windows->moved.items[first], remedy)) {
			windows->steps--;
			if (search(windows, first, depth - 1))
				return true;
		}
		windows_undo_to(windows, before);
	}
	return false;
}

bool windows_settle(struct windows *windows, size_t first, unsigned depth)
{
	windows->steps = SEARCH_STEPS;
	return search(windows, first, depth);
}

// Shallow searches come first, because they find the layouts that move least.
static bool try_to_move(struct windows *windows, uint32_t index, bool may_hop)
{
	static const unsigned depths[] = {4, 10, SEARCH_DEPTH};
	size_t before = windows->moved.count;
	windows->may_hop = may_hop;
	if (!windows_move(windows, index))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(depths); i++) {
		if (windows_settle(windows, before, depths[i]))
			return true;
	}
	windows_undo_to(windows, before);
	return false;
}

static bool place_site(struct windows *windows, uint32_t index)
{
	if (try_to_move(windows, index, false) || try_to_move(windows, index, true))
		return true;
	windows->survey.states[index].hops = true;
	return try_to_move(windows, index, false) || try_to_move(windows, index, true);
}

static bool place_entry(struct windows *windows)
{
	struct survey *survey = &windows->survey;
	if (survey->entry == NO_INDEX || try_to_move(windows, survey->entry, false))
		return true;
	if (survey->entry_probe != ENTRY_LOADER &&
	    survey_leading_call(survey, &windows->leading_call, &windows->sp_adjust)) {
		// The points' runs stand for the entry, and runs must stay in order.
		for (uint32_t i = 0; survey->has_entry_points && i < windows->leading_call; i++)
			survey->states[i].fixed |= i >= survey->entry;
		survey->entry = NO_INDEX;
		return true;
	}
	windows->leading_call = NO_INDEX;
	return try_to_move(windows, survey->entry, true);
}

const char *windows_open(struct windows *windows, bool *any_hops)
{
	const struct survey *survey = &windows->survey;
	if (!place_entry(windows))
		return "has no room for a jump at its entry";
	*any_hops = windows->may_hop;
	for (uint32_t i = 0; i < survey->count; i++) {
		const struct instruction_state *state = &survey->states[i];
		if ((state->site || state->pointed) && !place_site(windows, i))
			return "has no room for a jump at an exit";
		*any_hops |= windows->may_hop || state->hops;
	}
	return NULL;
}

enum detour windows_detour(const struct survey *survey, uint32_t index)
{
	const struct instruction_state *state = &survey->states[index];
	if (state->moved) {
		if (!windows_needs_detour(survey, index))
			return DETOUR_NONE;
		return room_at(survey, index).size >= MACHINE_JUMP_SIZE ? DETOUR_NEAR : DETOUR_SHORT;
	}
	if (!state->reached || state->target == NO_INDEX || !survey->states[state->target].moved || state->fixed)
		return DETOUR_NONE;
	bool uses_targets_detour = windows_is_stuck(survey, index) && windows_needs_detour(survey, state->target);
	return uses_targets_detour ? DETOUR_NONE : DETOUR_BRANCH;
}
