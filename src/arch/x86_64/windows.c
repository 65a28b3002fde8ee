// Chooses which instructions move, so that every door has room for its jump.
//
// Each site starts with its own instruction moved. A door that is too small is fixed by moving a neighbour too, or by
// moving the short branches that lead to it, which may open further doors; a bounded search backtracks over those
// choices. Failing that, doors and short branches may hop through five spare bytes nearby.
#include "arch/x86_64/protocol/stub_area.h"
#include "arch/x86_64/solver.h"
#include "arch/x86_64/workspace.h"

enum {
	SEARCH_STEPS = 300,
	SEARCH_DEPTH = 40,
	MAX_FAN_IN = 12
};

const char LAYOUT_NEEDS_SPARE_BYTES[] = "needs spare bytes from a neighbour";

bool solver_adjoins_next(const struct survey *survey, uint32_t index)
{
	return index + 1 < survey->count &&
	       survey->instructions[index + 1].offset == instruction_end(&survey->instructions[index]);
}

static bool falls_in(const struct survey *survey, uint32_t index)
{
	return index > 0 && survey->spots[index - 1].reached &&
	       instruction_continues(&survey->instructions[index - 1]) && solver_adjoins_next(survey, index - 1);
}

// A branch that stays, and whose one-byte distance cannot reach a stub.
bool solver_is_stuck(const struct survey *survey, uint32_t branch)
{
	return !survey->spots[branch].moved && instruction_is_short_branch(&survey->instructions[branch]);
}

static unsigned count_stuck(const struct survey *survey, uint32_t index)
{
	unsigned count = 0;
	for (uint32_t branch = survey->spots[index].first_branch; branch != NO_INDEX;
	     branch = survey->spots[branch].next_branch)
		count += solver_is_stuck(survey, branch);
	return count;
}

static bool entered_directly(const struct survey *survey, uint32_t index)
{
	return survey->spots[index].pinned || (falls_in(survey, index) && !survey->spots[index - 1].moved);
}

// With `hops` set and no other way in, the short branches go through a long jump elsewhere and need no door.
bool solver_is_door(const struct survey *survey, uint32_t index)
{
	return survey->spots[index].moved &&
	       (entered_directly(survey, index) || (!survey->spots[index].hops && count_stuck(survey, index)));
}

// Returns the bytes that a door may overwrite, and the instruction that ends them.
uint32_t solver_room(const struct survey *survey, uint32_t index, uint32_t *limit)
{
	uint32_t room = survey->instructions[index].length;
	for (; room < JUMP_SIZE && solver_adjoins_next(survey, index); room += survey->instructions[++index].length) {
		const struct spot *next = &survey->spots[index + 1];
		if (!next->spare && (!next->moved || solver_is_door(survey, index + 1)))
			break;
	}
	*limit = solver_adjoins_next(survey, index) ? index + 1 : NO_INDEX;
	return room;
}

static bool is_settled(const struct solver *solver, uint32_t index)
{
	const struct survey *survey = &solver->survey;
	// A loop back to the first instruction is no call, so it must not come through the entry's door.
	if (index == survey->entry && count_stuck(survey, index))
		return false;
	uint32_t limit;
	return !solver_is_door(survey, index) ||
	       solver_room(survey, index, &limit) >= (solver->may_hop ? SHORT_JUMP_SIZE : JUMP_SIZE);
}

bool solver_move(struct solver *solver, uint32_t index)
{
	struct spot *spot = &solver->survey.spots[index];
	if (spot->moved)
		return true;
	if (spot->fixed || !spot->reached)
		return false;
	spot->moved = true;
	VEC_PUSH(&solver->moved, index);
	return true;
}

void solver_undo_to(struct solver *solver, size_t count)
{
	while (solver->moved.count > count)
		solver->survey.spots[VEC_POP(&solver->moved)].moved = false;
}

static bool move_branches_to(struct solver *solver, uint32_t index)
{
	const struct survey *survey = &solver->survey;
	unsigned stuck = count_stuck(survey, index);
	if (!stuck || (stuck > MAX_FAN_IN && index != survey->entry))
		return false;
	for (uint32_t branch = survey->spots[index].first_branch; branch != NO_INDEX;
	     branch = survey->spots[branch].next_branch)
		if (solver_is_stuck(survey, branch) && !solver_move(solver, branch))
			return false;
	return true;
}

enum remedy {
	GROW_FORWARD,
	GROW_BACKWARD,
	MOVE_BRANCHES,
	OPEN_NEXT,
	REMEDY_COUNT
};

static bool apply_remedy(struct solver *solver, uint32_t door, enum remedy remedy)
{
	const struct survey *survey = &solver->survey;
	const struct spot *spot = &survey->spots[door];
	uint32_t limit;
	solver_room(survey, door, &limit);
	if (door == survey->entry && count_stuck(survey, door))
		return remedy == MOVE_BRANCHES && move_branches_to(solver, door);
	switch (remedy) {
	case GROW_FORWARD:
		return limit != NO_INDEX && !survey->spots[limit].moved && !survey->spots[limit].pinned &&
		       solver_move(solver, limit);
	case GROW_BACKWARD:
		return !spot->pinned && (door != survey->entry || survey->checks_stack) && falls_in(survey, door) &&
		       !spot[-1].moved && solver_move(solver, door - 1);
	case MOVE_BRANCHES:
		return !entered_directly(survey, door) && move_branches_to(solver, door);
	default:
		return limit != NO_INDEX && survey->spots[limit].moved && !entered_directly(survey, limit) &&
		       move_branches_to(solver, limit);
	}
}

// Settles the instructions moved since `first`.
static bool search(struct solver *solver, size_t first, unsigned depth)
{
	while (first < solver->moved.count && is_settled(solver, solver->moved.items[first]))
		first++;
	if (first == solver->moved.count)
		return true;
	size_t before = solver->moved.count;
	for (enum remedy remedy = 0; remedy < REMEDY_COUNT && depth && solver->steps; remedy++) {
		if (apply_remedy(solver, solver->moved.items[first], remedy)) {
			solver->steps--;
			if (search(solver, first, depth - 1))
				return true;
		}
		solver_undo_to(solver, before);
	}
	return false;
}

bool solver_settle(struct solver *solver, size_t first, unsigned depth)
{
	solver->steps = SEARCH_STEPS;
	return search(solver, first, depth);
}

// Shallow searches come first, because they find the layouts that move least.
static bool try_to_move(struct solver *solver, uint32_t index, bool may_hop)
{
	static const unsigned depths[] = {4, 10, SEARCH_DEPTH};
	size_t before = solver->moved.count;
	solver->may_hop = may_hop;
	if (!solver_move(solver, index))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(depths); i++) {
		if (solver_settle(solver, before, depths[i]))
			return true;
	}
	solver_undo_to(solver, before);
	return false;
}

static bool place_site(struct solver *solver, uint32_t index)
{
	if (try_to_move(solver, index, false) || try_to_move(solver, index, true))
		return true;
	solver->survey.spots[index].hops = true;
	return try_to_move(solver, index, false) || try_to_move(solver, index, true);
}

static bool place_entry(struct solver *solver)
{
	struct survey *survey = &solver->survey;
	if (survey->entry == NO_INDEX || try_to_move(solver, survey->entry, false))
		return true;
	if (survey->entry_probe != ENTRY_LOADER &&
	    survey_leading_call(survey, &solver->leading_call, &solver->sp_adjust)) {
		// The points' runs stand for the entry, and runs must stay in order.
		for (uint32_t i = 0; survey->has_entry_points && i < solver->leading_call; i++)
			survey->spots[i].fixed |= i >= survey->entry;
		survey->entry = NO_INDEX;
		return true;
	}
	solver->leading_call = NO_INDEX;
	return try_to_move(solver, survey->entry, true);
}

static const char *solve(struct solver *solver, bool generous)
{
	const struct survey *survey = &solver->survey;
	if (!place_entry(solver))
		return "has no room for a jump at its entry";
	bool any_hops = solver->may_hop;
	for (uint32_t i = 0; i < survey->count; i++) {
		if ((survey->spots[i].site || survey->spots[i].pointed) && !place_site(solver, i))
			return "has no room for a jump at an exit";
		any_hops |= solver->may_hop || survey->spots[i].hops;
	}
	return hops_place(solver, any_hops, generous) ? NULL : LAYOUT_NEEDS_SPARE_BYTES;
}

static void collect_moves(const struct solver *solver, struct layout *layout)
{
	const struct survey *survey = &solver->survey;
	struct workspace *workspace = solver->workspace;
	workspace->moves.count = 0;
	for (uint32_t i = 0; i < survey->count; i++) {
		const struct spot *spot = &survey->spots[i];
		struct move move = {survey->instructions[i], .site = spot->site,
				    .door = (uint8_t)solver_door(survey, i), .hop = spot->hop};
		move.entry = (i == survey->entry || i == solver->leading_call ? survey->entry_probe : ENTRY_NONE) & 7;
		move.dispatched = spot->dispatched && spot->moved;
		move.pointed = spot->pointed;
		if (i == solver->leading_call) {
			move.door = DOOR_CALL;
			move.sp_adjust = solver->sp_adjust;
		}
		if (spot->moved || move.door)
			VEC_PUSH(&workspace->moves, move);
	}
	layout->moves = workspace->moves.items;
	layout->move_count = (uint32_t)workspace->moves.count;
}

static const char *attempt(struct solver solver, const struct code *code, const struct landmarks *landmarks,
			   struct probe_request request, struct layout *layout)
{
	const char *problem = survey_function(&solver.survey, code, landmarks, request);
	if (!problem)
		problem = solve(&solver, request.generous);
	if (!problem) {
		collect_moves(&solver, layout);
		hops_publish_spare_bytes(&solver);
	}

	VEC_FREE(&solver.moved);
	VEC_FREE(&solver.borrowed);
	return problem;
}

// Whether every indirect jump that could lead into the function is in it, and free to be redirected.
static bool is_self_contained(const struct code *code)
{
	VEC_EACH(link, &code->links)
		if (link->kind == LINK_CONTINUE)
			return false;
	for (uint32_t i = 0; i < code->instruction_count; i++)
		if (code->instructions[i].kind == KIND_JUMP_INDIRECT && (code->instructions[i].traits & TRAIT_HOOK))
			return false;
	return true;
}

const char *layout_plan(struct workspace *workspace, const struct binary *binary, uint32_t index,
			const struct code *code, const struct landmarks *landmarks, struct probe_request request,
			struct spare_bytes *spare, struct layout *layout)
{
	const struct function *function = &binary->functions.items[index];
	VEC_RESERVE(&workspace->spots, code->instruction_count);
	VEC_RESERVE(&workspace->free, function->reach);
	struct solver solver = {
		.survey = {function, binary_at(binary, function->address).at, code->instructions,
			   workspace->spots.items, code->instruction_count},
		.leading_call = NO_INDEX,
		.spare = spare,
		.free = workspace->free.items,
		.workspace = workspace,
	};
	struct situation situation;
	struct precedent *precedent =
		spare->may_borrow ? NULL
				  : precedent_find(workspace, &solver.survey, code, landmarks, request, &situation);
	if (precedent && precedent_follow(precedent, &situation, function->address, spare, layout))
		return NULL;
	*layout = (struct layout){0};
	bitmap_fill(&spare->free, function->address, function->address + function->reach, false);
	const char *problem = attempt(solver, code, landmarks, request, layout);
	if (problem) {
		solver.survey.second_try = true;
		solver.survey.last_resort = problem != LAYOUT_NEEDS_SPARE_BYTES || code->has_hooks ||
					    (spare->may_borrow && request.generous);
		solver.survey.dispatch = is_self_contained(code);
		const char *second = attempt(solver, code, landmarks, request, layout);
		problem = second && problem == LAYOUT_NEEDS_SPARE_BYTES ? problem : second;
	}
	if (problem)
		return problem;
	layout->points = request.points;
	layout_measure(layout, binary, index, code);
	if (precedent)
		precedent_set(precedent, &situation, function->address, spare, layout);
	return NULL;
}
