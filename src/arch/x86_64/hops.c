// Finds, or frees, the five bytes through which a short jump reaches a stub.
#include "arch/x86_64/protocol/stub_area.h"
#include "arch/x86_64/solver.h"

enum door solver_door(const struct survey *survey, uint32_t index)
{
	const struct spot *spot = &survey->spots[index];
	uint32_t limit;
	if (spot->moved)
		return !solver_is_door(survey, index)                    ? DOOR_NONE
		       : solver_room(survey, index, &limit) >= JUMP_SIZE ? DOOR_NEAR
									 : DOOR_SHORT;
	if (!spot->reached || spot->target == NO_INDEX || !survey->spots[spot->target].moved || spot->fixed)
		return DOOR_NONE;
	if (solver_is_stuck(survey, index))
		return solver_is_door(survey, spot->target) ? DOOR_NONE : DOOR_BRANCH;
	return DOOR_BRANCH;
}

static bool needs_hop(const struct survey *survey, uint32_t index)
{
	enum door door = solver_door(survey, index);
	return door == DOOR_SHORT || (door == DOOR_BRANCH && solver_is_stuck(survey, index));
}

static void find_free_bytes(struct solver *solver)
{
	const struct survey *survey = &solver->survey;
	uint32_t covered = 0;
	memset(solver->free, 0, survey->function->reach);
	for (uint32_t i = 0; i < survey->count; i++) {
		const struct instruction *instruction = &survey->instructions[i];
		if (!survey->spots[i].moved && !survey->spots[i].spare)
			continue;
		enum door door = solver_door(survey, i);
		if (door == DOOR_NEAR || door == DOOR_SHORT)
			covered = instruction->offset + (door == DOOR_NEAR ? JUMP_SIZE : SHORT_JUMP_SIZE);
		for (uint32_t at = instruction->offset; at < instruction_end(instruction); at++)
			solver->free[at] = at >= covered;
	}
}

static uint32_t hop_origin(const struct survey *survey, uint32_t index)
{
	const struct instruction *instruction = &survey->instructions[index];
	return survey->spots[index].moved ? instruction->offset + SHORT_JUMP_SIZE : instruction_end(instruction);
}

static bool is_free(const struct solver *solver, int64_t offset)
{
	const struct function *function = solver->survey.function;
	if (offset >= 0 && offset < function->reach)
		return solver->free[offset];
	uint64_t address = function->address + (uint64_t)offset;
	VEC_EACH(taken, &solver->borrowed)
		if (address - *taken < JUMP_SIZE)
			return false;
	return solver->spare->may_borrow && bitmap_has(&solver->spare->free, address);
}

// Short branches to one instruction can share a long jump.
static bool share_hop(struct survey *survey, uint32_t index)
{
	struct spot *spot = &survey->spots[index];
	for (uint32_t other = spot->moved ? NO_INDEX : survey->spots[spot->target].first_branch; other != NO_INDEX;
	     other = survey->spots[other].next_branch) {
		if (other >= index || !solver_is_stuck(survey, other))
			continue;
		int64_t hop = (int64_t)hop_origin(survey, other) + survey->spots[other].hop - hop_origin(survey, index);
		if (hop >= INT8_MIN && hop <= INT8_MAX) {
			spot->hop = (int8_t)hop;
			return true;
		}
	}
	return false;
}

static bool place_hop(struct solver *solver, uint32_t index)
{
	if (share_hop(&solver->survey, index))
		return true;
	int64_t origin = hop_origin(&solver->survey, index);
	for (int hop = INT8_MIN, streak = 0; hop < INT8_MAX + JUMP_SIZE; hop++) {
		streak = is_free(solver, origin + hop) ? streak + 1 : 0;
		if (streak < JUMP_SIZE)
			continue;
		int64_t start = origin + hop - (JUMP_SIZE - 1);
		solver->survey.spots[index].hop = (int8_t)(start - origin);
		for (int64_t at = MAX(start, 0); at < start + JUMP_SIZE && at < solver->survey.function->reach; at++)
			solver->free[at] = false;
		VEC_PUSH(&solver->borrowed, solver->survey.function->address + (uint64_t)start);
		return true;
	}
	return false;
}

// Returns the first instruction whose hop finds no place, or NO_INDEX.
static uint32_t place_hops(struct solver *solver)
{
	find_free_bytes(solver);
	solver->borrowed.count = 0;
	for (uint32_t i = 0; i < solver->survey.count; i++)
		if (needs_hop(&solver->survey, i) && !place_hop(solver, i))
			return i;
	return NO_INDEX;
}

// Moves a stretch of ordinary instructions that starts at `first`, only for the bytes that this frees.
static bool try_donor(struct solver *solver, uint32_t first, uint32_t needy)
{
	struct survey *survey = &solver->survey;
	size_t before = solver->moved.count;
	solver->may_hop = false;
	for (uint32_t i = first, size = 0;
	     size < 2 * JUMP_SIZE && i < survey->count && !survey->spots[i].moved && solver_move(solver, i); i++) {
		size += survey->instructions[i].length;
		size_t extent = solver->moved.count;
		if (solver_settle(solver, before, 2) && place_hops(solver) > needy)
			return true;
		solver_undo_to(solver, extent);
	}
	solver_undo_to(solver, before);
	return false;
}

static bool make_spare_bytes(struct solver *solver, uint32_t needy)
{
	const struct survey *survey = &solver->survey;
	int64_t origin = hop_origin(survey, needy);
	for (uint32_t i = 0; i < survey->count; i++) {
		int64_t distance = survey->instructions[i].offset - origin;
		if (distance >= INT8_MIN - JUMP_SIZE && distance <= INT8_MAX && try_donor(solver, i, needy))
			return true;
	}
	return false;
}

// Moves a stretch that frees at least one jump's worth of bytes, if one starts at `first`.
static void donate_at(struct solver *solver, uint32_t first)
{
	struct survey *survey = &solver->survey;
	size_t before = solver->moved.count;
	uint32_t size = 0;
	for (uint32_t i = first; size < 2 * JUMP_SIZE && i < survey->count; size += survey->instructions[i++].length)
		if (survey->spots[i].moved || (i > first && !solver_adjoins_next(survey, i - 1)) ||
		    !solver_move(solver, i) || (i > first && solver_is_door(survey, i)))
			break;
	if (size < 2 * JUMP_SIZE)
		solver_undo_to(solver, before);
}

static void donate(struct solver *solver)
{
	const struct survey *survey = &solver->survey;
	for (uint32_t i = 0; i < survey->count; i++) {
		uint32_t offset = survey->instructions[i].offset;
		if (offset < INT8_MAX || survey->function->reach - offset < INT8_MAX)
			donate_at(solver, i);
	}
}

bool hops_place(struct solver *solver, bool any_hops, bool generous)
{
	if (generous)
		donate(solver);

	if (!any_hops) {
		find_free_bytes(solver);
		return true;
	}
	for (uint32_t needy; (needy = place_hops(solver)) != NO_INDEX;)
		if (!make_spare_bytes(solver, needy))
			return false;
	return true;
}

void hops_publish_spare_bytes(const struct solver *solver)
{
	const struct survey *survey = &solver->survey;
	VEC_EACH(start, &solver->borrowed)
		bitmap_fill(&solver->spare->free, *start, *start + JUMP_SIZE, false);
	const uint8_t *end = solver->free + survey->function->reach;
	for (const uint8_t *from = solver->free, *to; (from = memchr(from, true, (size_t)(end - from))); from = to) {
		for (to = from; to < end && *to;)
			to++;
		bitmap_fill(&solver->spare->free, survey->function->address + (uint64_t)(from - solver->free),
			    survey->function->address + (uint64_t)(to - solver->free), true);
	}
}
