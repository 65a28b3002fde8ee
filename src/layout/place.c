#include "layout/place.h"

#include "layout/arch.h"
#include "layout/hops.h"
#include "layout/precedents.h"

const char LAYOUT_NEEDS_SPARE_BYTES[] = "needs spare bytes from a neighbour";

struct layout_workspace {
	byte_vec free;
	VEC(struct instruction_state) states;
	VEC(struct move) moves;
	struct precedents precedents;
};

struct layout_workspace *layout_workspace_create(void)
{
	return NEW(struct layout_workspace);
}

void layout_workspace_destroy(struct layout_workspace *workspace)
{
	if (!workspace)
		return;
	VEC_FREE(&workspace->free);
	VEC_FREE(&workspace->states);
	VEC_FREE(&workspace->moves);
	free(workspace);
}

static void collect_moves(struct layout_workspace *workspace, const struct windows *windows, struct layout *layout)
{
	const struct survey *survey = &windows->survey;
	workspace->moves.count = 0;
	for (uint32_t i = 0; i < survey->count; i++) {
		const struct instruction_state *state = &survey->states[i];
		bool is_leading_call = i == windows->leading_call;
		enum detour detour = is_leading_call ? DETOUR_CALL : windows_detour(survey, i);
		if (!state->moved && detour == DETOUR_NONE)
			continue;
		bool has_entry = i == survey->entry || is_leading_call;
		struct move move = {
			.instruction = survey->instructions[i],
			.site = state->site,
			.detour = (uint8_t)detour,
			.entry = (has_entry ? survey->entry_probe : ENTRY_NONE) & 7,
			.dispatched = state->dispatched && state->moved,
			.pointed = state->pointed,
			.hop = state->hop,
		};
		if (is_leading_call)
			move.sp_adjust = windows->sp_adjust;
		VEC_PUSH(&workspace->moves, move);
	}
	layout->moves = workspace->moves.items;
	layout->move_count = (uint32_t)workspace->moves.count;
}

// What stays the same from one attempt to the next.
struct task {
	struct layout_workspace *workspace;
	const struct code *code;
	const struct landmarks *landmarks;
	struct probe_request request;
	struct spare_bytes *spare;
};

static const char *attempt(const struct task *task, const struct survey *given, struct layout *layout)
{
	struct windows windows = {.survey = *given, .leading_call = NO_INDEX};
	struct hops hops = {.windows = &windows, .spare = task->spare, .free = task->workspace->free.items};
	bool any_hops = false;
	const char *problem = survey_function(&windows.survey, task->code, task->landmarks, task->request);
	if (!problem)
		problem = windows_open(&windows, &any_hops);
	if (!problem && !hops_place(&hops, any_hops, task->request.generous))
		problem = LAYOUT_NEEDS_SPARE_BYTES;
	if (!problem) {
		collect_moves(task->workspace, &windows, layout);
		hops_publish_spare_bytes(&hops);
	}
	VEC_FREE(&windows.moved);
	VEC_FREE(&hops.taken);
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

// The second attempt takes liberties that the first does not.
static const char *attempt_twice(const struct task *task, struct survey *survey, struct layout *layout)
{
	const char *first = attempt(task, survey, layout);
	if (!first)
		return NULL;
	bool lacks_bytes = first == LAYOUT_NEEDS_SPARE_BYTES;
	bool has_had_loans = task->spare->may_borrow && task->request.generous;
	survey->second_try = true;
	survey->last_resort = !lacks_bytes || task->code->has_hooks || has_had_loans;
	survey->dispatch = is_self_contained(task->code);
	const char *second = attempt(task, survey, layout);
	return second && lacks_bytes ? first : second;
}

const char *layout_plan(struct layout_workspace *workspace, const struct binary *binary, uint32_t index,
			const struct code *code, const struct landmarks *landmarks, struct probe_request request,
			struct spare_bytes *spare, struct layout *layout)
{
	const struct function *function = &binary->functions.items[index];
	VEC_RESERVE(&workspace->states, code->instruction_count);
	VEC_RESERVE(&workspace->free, function->reach);
	struct survey survey = {
		.function = function,
		.bytes = binary_at(binary, function->address).at,
		.instructions = code->instructions,
		.states = workspace->states.items,
		.count = code->instruction_count,
	};
	struct situation situation;
	struct precedent *precedent = NULL;
	if (!spare->may_borrow)
		precedent = precedent_find(&workspace->precedents, &survey, code, landmarks, request, &situation);
	if (precedent && precedent_follow(precedent, &situation, function->address, spare, layout))
		return NULL;

	*layout = (struct layout){0};
	bitmap_fill(&spare->free, function->address, function->address + function->reach, false);
	struct task task = {
		.workspace = workspace, .code = code, .landmarks = landmarks, .request = request, .spare = spare};
	const char *problem = attempt_twice(&task, &survey, layout);
	if (problem)
		return problem;
	layout->points = request.points;
	layout_measure(layout, binary, index, code);
	if (precedent)
		precedent_set(precedent, &situation, function->address, spare, layout);
	return NULL;
}
