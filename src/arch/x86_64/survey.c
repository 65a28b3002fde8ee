// Works out which instructions run, which cannot move, and which need a probe.
#include "arch/x86_64/layout.h"
#include "arch/x86_64/protocol/stub_area.h"

enum {
	INT3 = 0xcc,
	MAX_LEADING = 8,
	RED_ZONE_SIZE = 128, // the bytes below the stack pointer that a signal leaves alone
};

static const char COMPUTES_TARGETS[] = "jumps to targets that it computes";

static const char *link_branches(struct survey *survey, uint32_t index)
{
	const struct instruction *branch = &survey->instructions[index];
	uint64_t offset = instruction_target(branch, survey->bytes, 0);
	if (offset >= survey->function->reach)
		return NULL;
	uint32_t target = instruction_find(survey->instructions, survey->count, offset);
	survey->spots[index].target = target;
	return target == NO_INDEX ? "branches into the middle of an instruction" : NULL;
}

static bool falls_into_next(const struct survey *survey, uint32_t index)
{
	const struct instruction *instruction = &survey->instructions[index];
	if (!instruction_continues(instruction) || index + 1 == survey->count ||
	    instruction[1].offset != instruction_end(instruction))
		return false;
	// The decoder stopped here because a call at the very end does not return.
	return (instruction->traits & TRAIT_SPECULATIVE) ? instruction[1].offset < survey->function->size
							 : !(instruction[1].traits & TRAIT_SPECULATIVE);
}

static const char *reach_from(struct survey *survey, uint32_t root, index_vec *pending)
{
	VEC_PUSH(pending, root);
	while (pending->count) {
		for (uint32_t i = VEC_POP(pending); !survey->spots[i].reached; i++) {
			survey->spots[i].reached = true;
			if (instruction_branches(&survey->instructions[i])) {
				const char *problem = link_branches(survey, i);
				if (problem)
					return problem;
				if (survey->spots[i].target != NO_INDEX)
					VEC_PUSH(pending, survey->spots[i].target);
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
	struct spot *spot = &survey->spots[index];
	if (survey->instructions[index].offset == offset) {
		spot->pinned = true;
		return index;
	}
	// An address inside an instruction is most often a number that only looks like one.
	spot->fixed |= certain || survey->instructions[index].kind == KIND_PADDING;
	return NO_INDEX;
}

// Whether the case leaves, or meets another, before a jump would end.
static bool is_cramped(const struct survey *survey, const struct landmarks *landmarks, uint32_t index, uint64_t address)
{
	uint32_t end = survey->instructions[index].offset + JUMP_SIZE;
	for (uint32_t i = index; i < survey->count && instruction_end(&survey->instructions[i]) < end; i++)
		if (!instruction_falls_through(&survey->instructions[i]))
			return true;
	return bitmap_next(&landmarks->cases, address + 1, address + JUMP_SIZE) < address + JUMP_SIZE;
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
		if (index != NO_INDEX && survey->spots[index].dispatched && are_numbers)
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

// A handler may step over ud2, as it does for warnings, unless what follows is referred to as data.
static const char *reach_past_traps(struct survey *survey, index_vec *pending)
{
	const char *problem = NULL;
	for (uint32_t i = 1; i < survey->count && !problem; i++) {
		const struct instruction *next = &survey->instructions[i];
		struct spot *spot = &survey->spots[i];
		if (next[-1].kind != KIND_STOP || next[-1].length != 2 || !spot[-1].reached ||
		    next->offset != instruction_end(next - 1) || next->offset >= survey->function->size)
			continue;
		if (spot->reached || spot->fixed || next->kind == KIND_PADDING || next->kind == KIND_STOP)
			continue;
		if (!spot->pinned || is_landing(survey, i)) {
			spot->pinned = true;
			problem = reach_from(survey, i, pending);
		}
	}
	return problem;
}

static const char *find_reached(struct survey *survey, const struct code *code, const struct landmarks *landmarks)
{
	AUTO_VEC index_vec pending = {0};
	uint32_t start = pin(survey, 0, true);
	const char *problem = is_parents_return(survey, code, start) ? NULL : reach_from(survey, start, &pending);
	EACH_LANDMARK(survey, &landmarks->roots, offset) {
		uint32_t index = pin(survey, offset, true);
		if (index != NO_INDEX && !problem)
			problem = reach_from(survey, index, &pending);
	}
	EACH_LANDMARK(survey, &landmarks->cases, offset) {
		uint32_t index = instruction_find(survey->instructions, survey->count, offset);
		if (index == NO_INDEX)
			continue;
		uint64_t address = survey->function->address + offset;
		survey->spots[index].dispatched = survey->dispatch && is_cramped(survey, landmarks, index, address);
		survey->spots[index].pinned |= !survey->spots[index].dispatched;
		if (!problem)
			problem = reach_from(survey, index, &pending);
	}
	if (!problem)
		problem = pin_all(survey, code, &landmarks->pins, false, &pending);
	if (!problem)
		problem = pin_all(survey, code, &landmarks->numbers, true, &pending);
	// Only an indirect jump could use such an address, so without one a number is only a number.
	if (survey->second_try && !code->has_indirect_jump && !survey->cold)
		for (uint32_t i = 1; i < survey->count; i++)
			survey->spots[i].pinned &= !survey->spots[i].reached || is_landmark(survey, landmarks, i);
	EACH_LANDMARK(survey, &landmarks->guards, offset) {
		uint32_t index = instruction_holding(survey->instructions, survey->count, offset);
		if (index != NO_INDEX)
			survey->spots[index].fixed = true;
	}
	return problem || code->irregular ? problem : reach_past_traps(survey, &pending);
}

static void note_reached(struct survey *survey, uint32_t index)
{
	const struct instruction *instruction = &survey->instructions[index];
	struct spot *spot = &survey->spots[index];
	// A function that is one ud2 can still be entered.
	spot->fixed |= instruction->kind == KIND_FIXED || instruction->kind == KIND_BRANCH_FIXED ||
		       (instruction->kind == KIND_STOP && !(index == survey->entry && instruction->length == 2)) ||
		       instruction_is_call(instruction) || survey->bytes[instruction->offset] == INT3;
	if (spot->target == NO_INDEX)
		return;
	// It goes through the entry's door, as a call would.
	if (instruction->traits & TRAIT_STRONG) {
		spot->fixed = survey->spots[spot->target].pinned = true;
		return;
	}
	// A loop back to endbr64 is a loop to the instruction after it.
	if (spot->target == 0 && survey->entry == 1 && !survey->checks_stack)
		spot->target = 1;
	struct spot *target = &survey->spots[spot->target];
	target->pinned |= spot->fixed;
	spot->next_branch = target->first_branch;
	target->first_branch = index;
}

// Code that nothing known reaches is left as it is, so its branches must still work.
static const char *note_unreached(struct survey *survey, const struct code *code, uint32_t index)
{
	const struct instruction *instruction = &survey->instructions[index];
	struct spot *spot = &survey->spots[index];
	if (instruction->kind == KIND_PADDING) {
		const struct spot *before = spot - 1;
		bool adjacent = instruction->offset == instruction_end(instruction - 1);
		spot->spare = adjacent && !spot->pinned && !spot->fixed &&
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
	return request.exits == EXITS_RECORDED ? SITE_RETURN
	       : request.exits == EXITS_SILENT ? SITE_SILENT_RETURN
					       : SITE_NONE;
}

static enum site site_for(const struct instruction *instruction, struct probe_request request)
{
	bool hooked = instruction->traits & TRAIT_HOOK;
	if (instruction->kind == KIND_SYSCALL)
		return hooked && (request.hooks == HOOKS_ALL || (instruction->traits & TRAIT_STRONG)) ? SITE_SYSCALL
												      : SITE_NONE;
	if (hooked && request.hooks == HOOKS_ALL)
		return SITE_SWITCH;
	if (instruction->kind == KIND_RETURN)
		return return_site(request);
	return (instruction->traits & TRAIT_MAY_LEAVE) && request.exits == EXITS_RECORDED ? SITE_TAIL_INDIRECT
											  : SITE_NONE;
}

static void find_sites(struct survey *survey, const struct code *code, struct probe_request request)
{
	for (uint32_t i = 0; i < survey->count; i++) {
		struct spot *spot = &survey->spots[i];
		if (spot->reached)
			spot->site = (uint8_t)site_for(&survey->instructions[i], request);
		if (survey->dispatch && spot->reached && !spot->site &&
		    survey->instructions[i].kind == KIND_JUMP_INDIRECT)
			spot->site = SITE_DISPATCH;
		// Threads wait in system calls, and a debugger would rather find them in the program's own code.
		spot->fixed |= survey->instructions[i].kind == KIND_SYSCALL && !spot->site && !spot->pointed &&
			       !survey->second_try;
	}
	VEC_EACH(link, &code->links) {
		uint32_t index = instruction_find(survey->instructions, survey->count, link->offset);
		if (index == NO_INDEX || !survey->spots[index].reached)
			continue;
		if (link->kind == LINK_RETURN)
			survey->spots[index].site = (uint8_t)return_site(request);
		else if (link->probe && request.exits == EXITS_RECORDED)
			survey->spots[index].site = SITE_TAIL;
	}
}

static const char *find_points(struct survey *survey, const point_vec *points)
{
	for (size_t i = 0; points && i < points->count; i++) {
		// Uncharted code may hold functions that nothing uses.
		bool placed = points->items[i].place < POINT_AT_OFFSET || survey->function->uncharted;
		for (uint32_t at = 0; at < survey->count; at++)
			if (survey->spots[at].reached && point_is_at(&points->items[i], &survey->instructions[at]))
				survey->spots[at].pointed = placed = true;
		if (!placed)
			return "has a probe where no known path leads";
	}
	return NULL;
}

static void find_entry(struct survey *survey, const struct code *code, struct probe_request request)
{
	for (size_t i = 0; request.points && i < request.points->count; i++)
		survey->has_entry_points |= request.points->items[i].place == POINT_AT_ENTRY;
	survey->entry_probe = request.loader             ? ENTRY_LOADER
			      : request.entry            ? (request.quick_count ? ENTRY_COUNT : ENTRY_TRACE)
			      : survey->has_entry_points ? ENTRY_POINTS
							 : ENTRY_NONE;
	survey->checks_stack = code->entry > 0;
	bool marked = survey->instructions[0].kind == KIND_FIXED && falls_into_next(survey, 0);
	survey->entry = !survey->entry_probe ? NO_INDEX
			: code->entry        ? instruction_find(survey->instructions, survey->count, code->entry)
					     : marked;
}

const char *survey_function(struct survey *survey, const struct code *code, const struct landmarks *landmarks,
			    struct probe_request request)
{
	if (code->problem || !survey->count)
		return code->problem ? code->problem : "has no instructions";
	for (uint32_t i = 0; i < survey->count; i++)
		survey->spots[i] = (struct spot){.target = NO_INDEX, .first_branch = NO_INDEX, .next_branch = NO_INDEX};
	survey->cold = request.cold;
	find_entry(survey, code, request);
	const char *problem = find_reached(survey, code, landmarks);
	for (uint32_t i = 0; i < survey->count && !problem; i++) {
		if (survey->spots[i].reached)
			note_reached(survey, i);
		else
			problem = note_unreached(survey, code, i);
	}
	problem = problem ? problem : find_points(survey, request.points);
	find_sites(survey, code, request);
	return problem;
}

// How far the instruction moves the stack pointer down, or -1 if that is unknown.
static int stack_growth(const struct operands *operands)
{
	if (!operands_write(operands, ZYDIS_REGISTER_RSP))
		return 0;
	if (operands->info.mnemonic == ZYDIS_MNEMONIC_PUSH && operands->info.operand_width == 64)
		return 8;
	bool subtracts = operands->info.mnemonic == ZYDIS_MNEMONIC_SUB &&
			 operands->items[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
	return subtracts && operands->items[1].imm.value.u <= UINT8_MAX && operands->items[1].imm.value.u % 8 == 0
		       ? (int)operands->items[1].imm.value.u
		       : -1;
}

// A call that faulted before its entry probe would be missing from the trace.
static bool may_fault(const struct operands *operands)
{
	for (unsigned i = 0; i < operands->info.operand_count_visible; i++)
		if (operands->items[i].type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    operands->info.mnemonic != ZYDIS_MNEMONIC_LEA)
			return true;
	return operands->info.mnemonic == ZYDIS_MNEMONIC_DIV || operands->info.mnemonic == ZYDIS_MNEMONIC_IDIV;
}

// Whether raising the stack pointer again gives back what the function was called with.
static bool only_grows_stack(const struct instruction *instruction, const struct operands *operands)
{
	return instruction->kind == KIND_PADDING || (stack_growth(operands) > 0 && !may_fault(operands));
}

bool survey_leading_call(const struct survey *survey, uint32_t *index, uint8_t *sp_adjust)
{
	// Points run with the stack pointer raised to the entry's. Go preempts by pushing over what lies below that.
	if (survey->has_entry_points && survey->function->language_record)
		return false;
	int depth = 8, deepest = survey->has_entry_points ? RED_ZONE_SIZE - 1 : UINT8_MAX;
	uint32_t last_way_in = survey->checks_stack ? survey->entry : 0;
	for (uint32_t i = survey->entry; i < survey->count && i - survey->entry < MAX_LEADING && depth <= deepest;
	     i++) {
		const struct instruction *instruction = &survey->instructions[i];
		const struct spot *spot = &survey->spots[i];
		if (spot->first_branch != NO_INDEX || (i > last_way_in && spot->pinned) || spot->site || spot->pointed)
			return false;
		struct operands operands;
		instruction_operands(instruction, survey->bytes, &operands);
		if (instruction_is_call(instruction)) {
			const ZydisDecodedOperand *callee = &operands.items[0];
			*index = i;
			*sp_adjust = (uint8_t)depth;
			return instruction->length >= 5 &&
			       (callee->type != ZYDIS_OPERAND_TYPE_MEMORY || callee->mem.base != ZYDIS_REGISTER_RSP);
		}
		if (may_fault(&operands) && !survey->last_resort)
			return false;
		if (survey->has_entry_points && !only_grows_stack(instruction, &operands))
			return false;
		int growth = stack_growth(&operands);
		if (instruction->kind > KIND_PADDING || growth < 0)
			return false;
		depth += growth;
	}
	return false;
}
