#include "layout/survey.h"

#include "layout/arch.h"

enum {
	MAX_LEADING = 8 // instructions before a call that carries the entry probe
};

static const char COMPUTES_TARGETS[] = "jumps to targets that it computes";

static const char *link_branches(struct survey *survey, uint32_t index)
{
	const struct instruction *branch = &survey->instructions[index];
	uint64_t offset = instruction_target(branch, survey->bytes, 0);
	if (offset >= survey->function->reach)
		return NULL;
	uint32_t target = instruction_find(survey->instructions, survey->count, offset);
	survey->states[index].target = target;
	return target == NO_INDEX ? "branches into the middle of an instruction" : NULL;
}

static bool falls_into_next(const struct survey *survey, uint32_t index)
{
	const struct instruction *instruction = &survey->instructions[index];
	if (!instruction_continues(instruction) || index + 1 == survey->count)
		return false;
	const struct instruction *next = instruction + 1;
	if (next->offset != instruction_end(instruction))
		return false;
	if (instruction->traits & TRAIT_SPECULATIVE)
		return next->offset < survey->function->size;
	// The decoder may have stopped here, because a call at the very end does not return.
	return !(next->traits & TRAIT_SPECULATIVE);
}

static const char *reach_from(struct survey *survey, uint32_t root, index_vec *pending)
{
	VEC_PUSH(pending, root);
	while (pending->count) {
		for (uint32_t i = VEC_POP(pending); !survey->states[i].reached; i++) {
			survey->states[i].reached = true;
			if (instruction_branches(&survey->instructions[i])) {
				const char *problem = link_branches(survey, i);
				if (problem)
					return problem;
				if (survey->states[i].target != NO_INDEX)
					VEC_PUSH(pending, survey->states[i].target);
			}
			if (!falls_into_next(survey, i))
				break;
		}
	}
	return NULL;
}

// Visits the offset of each member of the bitmap that lies within the function.
#define EACH_LANDMARK(survey, bitmap, offset)                                                                          \
	for (uint64_t start_ = (survey)->function->address, end_ = start_ + (survey)->function->reach,                 \
		      offset = bitmap_next(bitmap, start_, end_) - start_;                                             \
	     offset < end_ - start_; offset = bitmap_next(bitmap, start_ + offset + 1, end_) - start_)

// Returns the instruction at `offset`, if one starts there.
static uint32_t pin(struct survey *survey, uint64_t offset, bool certain)
{
	uint32_t index = instruction_holding(survey->instructions, survey->count, offset);
	if (index == NO_INDEX)
		return NO_INDEX;
	struct instruction_state *state = &survey->states[index];
	if (survey->instructions[index].offset == offset) {
		state->pinned = true;
		return index;
	}
	// An address inside an instruction is most often a number that only looks like one.
	state->fixed |= certain || survey->instructions[index].kind == KIND_PADDING;
	return NO_INDEX;
}

// Whether the case leaves, or meets another, before a jump would end.
static bool is_cramped(const struct survey *survey, const struct landmarks *landmarks, uint32_t index, uint64_t address)
{
	uint32_t end = survey->instructions[index].offset + MACHINE_JUMP_SIZE;
	for (uint32_t i = index; i < survey->count && instruction_end(&survey->instructions[i]) < end; i++)
		if (!instruction_falls_through(&survey->instructions[i]))
			return true;
	return bitmap_next(&landmarks->cases, address + 1, address + MACHINE_JUMP_SIZE) < address + MACHINE_JUMP_SIZE;
}

static bool is_landmark(const struct survey *survey, const struct landmarks *landmarks, uint32_t index)
{
	uint64_t address = survey->function->address + survey->instructions[index].offset;
	return bitmap_has(&landmarks->roots, address) || bitmap_has(&landmarks->cases, address) ||
	       bitmap_has(&landmarks->pins, address);
}

// A cold part's return that nothing but LINK_RETURN leads to needs no probe of its own.
static bool is_parents_return(const struct survey *survey, const struct code *code, uint32_t index)
{
	return survey->instructions[index].kind == KIND_RETURN && !code->has_indirect_jump && survey->cold;
}

static const char *pin_all(struct survey *survey, const struct code *code, const struct bitmap *pins, bool are_numbers,
			   index_vec *pending)
{
	// Without an indirect jump, an address that is merely taken is data's.
	bool are_code = code->has_indirect_jump || survey->cold;
	const char *problem = NULL;
	EACH_LANDMARK(survey, pins, offset) {
		uint32_t index = instruction_find(survey->instructions, survey->count, offset);
		// A table of whole addresses looks like so many numbers, but its jump is being redirected.
		if (index != NO_INDEX && survey->states[index].dispatched && are_numbers)
			continue;
		index = pin(survey, offset, false);
		// From a label, arithmetic can reach any instruction.
		if (index != NO_INDEX && offset && offset < survey->function->size && code->has_computed_jump)
			return COMPUTES_TARGETS;
		if (index != NO_INDEX && are_code && offset < survey->function->size && !problem &&
		    !is_parents_return(survey, code, index))
			problem = reach_from(survey, index, pending);
	}
	return problem;
}

// Another function that takes this address means to resume there, if it is code all the way to a return.
static bool is_landing(const struct survey *survey, uint32_t index)
{
	uint32_t offset = survey->instructions[index].offset;
	for (const struct instruction *at = survey->instructions; at < survey->instructions + survey->count; at++)
		if ((at->traits & TRAIT_RELATIVE) && instruction_target(at, survey->bytes, 0) == offset)
			return false;
	while (index + 1 < survey->count && instruction_falls_through(&survey->instructions[index]))
		index++;
	enum instruction_kind last = survey->instructions[index].kind;
	return last == KIND_RETURN || last == KIND_JUMP;
}

static bool is_trap(const struct instruction *instruction)
{
	return instruction->kind == KIND_STOP && instruction->length == MACHINE_TRAP_SIZE;
}

// A signal handler may step over a trap, as it does for warnings, unless what follows is referred to as data.
static const char *reach_past_traps(struct survey *survey, index_vec *pending)
{
	const char *problem = NULL;
	for (uint32_t i = 1; i < survey->count && !problem; i++) {
		const struct instruction *next = &survey->instructions[i];
		struct instruction_state *state = &survey->states[i];
		bool follows_trap = is_trap(next - 1) && state[-1].reached && next->offset == instruction_end(next - 1);
		if (!follows_trap || next->offset >= survey->function->size)
			continue;
		if (state->reached || state->fixed || next->kind == KIND_PADDING || next->kind == KIND_STOP)
			continue;
		if (!state->pinned || is_landing(survey, i)) {
			state->pinned = true;
			problem = reach_from(survey, i, pending);
		}
	}
	return problem;
}

static const char *reach_from_roots(struct survey *survey, const struct landmarks *landmarks, index_vec *pending)
{
	EACH_LANDMARK(survey, &landmarks->roots, offset) {
		uint32_t index = pin(survey, offset, true);
		const char *problem = index == NO_INDEX ? NULL : reach_from(survey, index, pending);
		if (problem)
			return problem;
	}
	return NULL;
}

static const char *reach_from_cases(struct survey *survey, const struct landmarks *landmarks, index_vec *pending)
{
	EACH_LANDMARK(survey, &landmarks->cases, offset) {
		uint32_t index = instruction_find(survey->instructions, survey->count, offset);
		if (index == NO_INDEX)
			continue;
		struct instruction_state *state = &survey->states[index];
		uint64_t address = survey->function->address + offset;
		state->dispatched = survey->dispatch && is_cramped(survey, landmarks, index, address);
		state->pinned |= !state->dispatched;
		const char *problem = reach_from(survey, index, pending);
		if (problem)
			return problem;
	}
	return NULL;
}

static const char *find_reached(struct survey *survey, const struct code *code, const struct landmarks *landmarks)
{
	AUTO_VEC index_vec pending = {0};
	uint32_t start = pin(survey, 0, true);
	const char *problem = is_parents_return(survey, code, start) ? NULL : reach_from(survey, start, &pending);
	if (!problem)
		problem = reach_from_roots(survey, landmarks, &pending);
	if (!problem)
		problem = reach_from_cases(survey, landmarks, &pending);
	if (!problem)
		problem = pin_all(survey, code, &landmarks->pins, false, &pending);
	if (!problem)
		problem = pin_all(survey, code, &landmarks->numbers, true, &pending);
	if (problem)
		return problem;

	// Only an indirect jump could use such an address, so without one a number is only a number.
	if (survey->second_try && !code->has_indirect_jump && !survey->cold)
		for (uint32_t i = 1; i < survey->count; i++)
			survey->states[i].pinned &= !survey->states[i].reached || is_landmark(survey, landmarks, i);
	EACH_LANDMARK(survey, &landmarks->guards, offset) {
		uint32_t index = instruction_holding(survey->instructions, survey->count, offset);
		if (index != NO_INDEX)
			survey->states[index].fixed = true;
	}
	return code->irregular ? NULL : reach_past_traps(survey, &pending);
}

static bool cannot_move(const struct survey *survey, uint32_t index)
{
	const struct instruction *instruction = &survey->instructions[index];
	// A function that is one trap can still be entered.
	if (instruction->kind == KIND_STOP)
		return index != survey->entry || !is_trap(instruction);
	return instruction->kind == KIND_FIXED || instruction->kind == KIND_BRANCH_FIXED ||
	       instruction_is_call(instruction) || machine_is_breakpoint(survey->bytes + instruction->offset);
}

static void note_reached(struct survey *survey, uint32_t index)
{
	struct instruction_state *state = &survey->states[index];
	state->fixed |= cannot_move(survey, index);
	if (state->target == NO_INDEX)
		return;
	// It goes through the entry's detour, as a call would.
	if (survey->instructions[index].traits & TRAIT_STRONG) {
		state->fixed = true;
		survey->states[state->target].pinned = true;
		return;
	}
	// A loop back to the landing instruction for indirect branches is a loop to the one after it.
	if (state->target == 0 && survey->entry == 1 && !survey->checks_stack)
		state->target = 1;
	struct instruction_state *target = &survey->states[state->target];
	target->pinned |= state->fixed;
	state->next_branch = target->first_branch;
	target->first_branch = index;
}

// Code that nothing known reaches is left as it is, so its branches must still work.
static const char *note_unreached(struct survey *survey, const struct code *code, uint32_t index)
{
	const struct instruction *instruction = &survey->instructions[index];
	struct instruction_state *state = &survey->states[index];
	if (instruction->kind == KIND_PADDING) {
		const struct instruction_state *before = state - 1;
		bool adjacent = instruction->offset == instruction_end(instruction - 1);
		state->spare = adjacent && !state->pinned && !state->fixed &&
			       (before->spare || (before->reached && !instruction_falls_through(instruction - 1)));
		return NULL;
	}
	if (instruction_branches(instruction))
		pin(survey, instruction_target(instruction, survey->bytes, 0), false);
	bool unexplained = code->has_indirect_jump && instruction->kind != KIND_STOP;
	return unexplained && code->has_computed_jump ? COMPUTES_TARGETS : NULL;
}

static enum site return_site(struct probe_request request)
{
	if (request.exits == EXITS_RECORDED)
		return SITE_RETURN;
	return request.exits == EXITS_SILENT ? SITE_SILENT_RETURN : SITE_NONE;
}

static enum site site_for(const struct instruction *instruction, struct probe_request request)
{
	bool hooked = instruction->traits & TRAIT_HOOK;
	if (instruction->kind == KIND_SYSCALL) {
		bool wanted = request.hooks == HOOKS_ALL || (instruction->traits & TRAIT_STRONG);
		return hooked && wanted ? SITE_SYSCALL : SITE_NONE;
	}
	if (hooked && request.hooks == HOOKS_ALL)
		return SITE_SWITCH;
	if (instruction->kind == KIND_RETURN)
		return return_site(request);
	bool may_leave = instruction->traits & TRAIT_MAY_LEAVE;
	return may_leave && request.exits == EXITS_RECORDED ? SITE_TAIL_INDIRECT : SITE_NONE;
}

static void find_sites(struct survey *survey, const struct code *code, struct probe_request request)
{
	for (uint32_t i = 0; i < survey->count; i++) {
		struct instruction_state *state = &survey->states[i];
		if (state->reached)
			state->site = (uint8_t)site_for(&survey->instructions[i], request);
		if (survey->dispatch && state->reached && !state->site &&
		    survey->instructions[i].kind == KIND_JUMP_INDIRECT)
			state->site = SITE_DISPATCH;
		// Threads wait in system calls, and a debugger would rather find them in the program's own code.
		state->fixed |= survey->instructions[i].kind == KIND_SYSCALL && !state->site && !state->pointed &&
				!survey->second_try;
	}
	VEC_EACH(link, &code->links) {
		uint32_t index = instruction_find(survey->instructions, survey->count, link->offset);
		if (index == NO_INDEX || !survey->states[index].reached)
			continue;
		if (link->kind == LINK_RETURN)
			survey->states[index].site = (uint8_t)return_site(request);
		else if (link->probe && request.exits == EXITS_RECORDED)
			survey->states[index].site = SITE_TAIL;
	}
}

static const char *find_points(struct survey *survey, const point_vec *points)
{
	VEC_EACH(point, points) {
		// Uncharted code may hold functions that nothing uses.
		bool placed = point->place < POINT_AT_OFFSET || survey->function->uncharted;
		for (uint32_t i = 0; i < survey->count; i++) {
			if (!survey->states[i].reached || !point_is_at(point, &survey->instructions[i]))
				continue;
			survey->states[i].pointed = true;
			placed = true;
		}
		if (!placed)
			return "has a probe where no known path leads";
	}
	return NULL;
}

static enum entry_probe entry_probe_for(struct probe_request request, bool has_entry_points)
{
	if (request.loader)
		return ENTRY_LOADER;
	if (request.entry)
		return request.quick_count ? ENTRY_COUNT : ENTRY_TRACE;
	return has_entry_points ? ENTRY_POINTS : ENTRY_NONE;
}

static void find_entry(struct survey *survey, const struct code *code, struct probe_request request)
{
	for (size_t i = 0; request.points && i < request.points->count; i++)
		survey->has_entry_points |= request.points->items[i].place == POINT_AT_ENTRY;
	survey->entry_probe = (uint8_t)entry_probe_for(request, survey->has_entry_points);
	survey->checks_stack = code->entry > 0;
	bool begins_with_landing = survey->instructions[0].kind == KIND_FIXED && falls_into_next(survey, 0);
	if (survey->entry_probe == ENTRY_NONE)
		survey->entry = NO_INDEX;
	else if (survey->checks_stack)
		survey->entry = instruction_find(survey->instructions, survey->count, code->entry);
	else
		survey->entry = begins_with_landing ? 1 : 0;
}

const char *survey_function(struct survey *survey, const struct code *code, const struct landmarks *landmarks,
			    struct probe_request request)
{
	if (code->problem)
		return code->problem;
	if (!survey->count)
		return "has no instructions";
	for (uint32_t i = 0; i < survey->count; i++)
		survey->states[i] = (struct instruction_state){
			.target = NO_INDEX, .first_branch = NO_INDEX, .next_branch = NO_INDEX};
	survey->cold = request.cold;
	find_entry(survey, code, request);
	const char *problem = find_reached(survey, code, landmarks);
	for (uint32_t i = 0; i < survey->count && !problem; i++) {
		if (survey->states[i].reached)
			note_reached(survey, i);
		else
			problem = note_unreached(survey, code, i);
	}
	if (!problem && request.points)
		problem = find_points(survey, request.points);
	if (!problem)
		find_sites(survey, code, request);
	return problem;
}

// How far the instruction moves the stack pointer down, or -1 if the entry probe cannot come after it.
static int growth_before_entry(const struct survey *survey, const struct instruction *instruction)
{
	if (instruction->kind > KIND_PADDING)
		return -1;
	struct instruction_effect effect = layout_effect_of(instruction, survey->bytes);
	// A call that faulted before its entry probe would be missing from the trace.
	if (effect.may_fault && !survey->last_resort)
		return -1;
	// For points, raising the stack pointer again must give back what the function was called with.
	bool only_grows_stack = instruction->kind == KIND_PADDING || (effect.stack_growth > 0 && !effect.may_fault);
	return survey->has_entry_points && !only_grows_stack ? -1 : effect.stack_growth;
}

bool survey_leading_call(const struct survey *survey, uint32_t *index, uint8_t *sp_adjust)
{
	// Points run with the stack pointer raised to the entry's. A language's runtime may push over what lies below.
	if (survey->has_entry_points && survey->function->language_record)
		return false;
	int depth = MACHINE_CALL_FRAME_SIZE;
	int deepest = survey->has_entry_points ? MACHINE_RED_ZONE_SIZE - 1 : UINT8_MAX;
	uint32_t last_way_in = survey->checks_stack ? survey->entry : 0;
	uint32_t end = MIN(survey->count, survey->entry + MAX_LEADING);
	for (uint32_t i = survey->entry; i < end && depth <= deepest; i++) {
		const struct instruction *instruction = &survey->instructions[i];
		const struct instruction_state *state = &survey->states[i];
		bool has_other_way_in = state->first_branch != NO_INDEX || (i > last_way_in && state->pinned);
		if (has_other_way_in || state->site || state->pointed)
			return false;
		if (instruction_is_call(instruction)) {
			*index = i;
			*sp_adjust = (uint8_t)depth;
			return layout_can_divert_call(instruction, survey->bytes);
		}
		int growth = growth_before_entry(survey, instruction);
		if (growth < 0)
			return false;
		depth += growth;
	}
	return false;
}
