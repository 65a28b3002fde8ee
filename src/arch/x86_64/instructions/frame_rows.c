// One sweep through the instructions is enough, since compilers give each place one frame however it is reached.
#include "arch/x86_64/instructions/operands.h"
#include "base/map.h"
#include "instructions/frames_arch.h"
#include "instructions/read.h"

enum {
	WORD_SIZE = 8,
	FUNCTION_ALIGNMENT = 16,
	// Decoding operands is slow, and a large program without tables must still start soon.
	MAX_SWEPT_BYTES = 8 << 20,
};

// Each is a distance below the caller's stack pointer, or 0 if there is none or it is unknown.
struct frame_state {
	int64_t sp, fp, saved_fp;
};

static const struct frame_state ON_ENTRY = {.sp = MACHINE_CALL_FRAME_SIZE};

struct inference {
	const struct binary *binary;
	const struct function *function;
	call_site_vec calls;
	unwind_row_vec *rows;
	size_t first_row; // of the function in hand; uncharted code has several
	bool is_refuted;
	struct frame_state now, at_last_branch;
	VEC(struct frame_state) at_targets;
	struct map target_by_offset;
	uint64_t furthest_target;
	// The latest place after a call where another function may begin, or 0; and how many rows come before it.
	uint32_t doubtful_offset;
	size_t doubtful_row;
};

// Assembly may have no stated size.
static uint32_t extent_of(const struct function *function)
{
	return function->size ? function->size : function->reach;
}

// Returns the new distance of the stack pointer.
static int64_t move_sp(struct frame_state state, const struct operands *operands)
{
	const ZydisDecodedOperand *source = &operands->items[1];
	ZydisMnemonic mnemonic = operands->info.mnemonic;
	bool by_constant = source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
	if (mnemonic == ZYDIS_MNEMONIC_LEAVE)
		return state.fp ? state.fp - WORD_SIZE : 0;
	if (mnemonic == ZYDIS_MNEMONIC_MOV && operand_register(source) == ZYDIS_REGISTER_RBP)
		return state.fp;
	if (mnemonic == ZYDIS_MNEMONIC_LEA && source->mem.base == ZYDIS_REGISTER_RBP && !source->mem.index)
		return state.fp ? state.fp - source->mem.disp.value : 0;
	if (!state.sp)
		return 0;
	if (mnemonic == ZYDIS_MNEMONIC_PUSH || mnemonic == ZYDIS_MNEMONIC_POP)
		return state.sp + (mnemonic == ZYDIS_MNEMONIC_PUSH ? WORD_SIZE : -WORD_SIZE);
	if (by_constant && (mnemonic == ZYDIS_MNEMONIC_SUB || mnemonic == ZYDIS_MNEMONIC_ADD))
		return state.sp + (mnemonic == ZYDIS_MNEMONIC_SUB ? source->imm.value.s : -source->imm.value.s);
	return 0;
}

static struct frame_state execute(struct frame_state before, const struct operands *operands)
{
	struct frame_state after = before;
	ZydisMnemonic mnemonic = operands->info.mnemonic;
	bool names_fp = operand_register(&operands->items[0]) == ZYDIS_REGISTER_RBP;
	if (operands_write(operands, ZYDIS_REGISTER_RSP))
		after.sp = MAX(move_sp(before, operands), 0);
	if (mnemonic == ZYDIS_MNEMONIC_PUSH && names_fp && !before.saved_fp)
		after.saved_fp = after.sp;
	if (!operands_write(operands, ZYDIS_REGISTER_RBP))
		return after;
	bool copies_sp = mnemonic == ZYDIS_MNEMONIC_MOV && operand_register(&operands->items[1]) == ZYDIS_REGISTER_RSP;
	after.fp = copies_sp ? before.sp : 0;
	return after;
}

static void add_row(struct inference *inference, uint32_t offset)
{
	struct frame_state state = inference->now;
	int64_t distance = state.sp ? state.sp : state.fp;
	struct unwind_row row = {.start = (uint32_t)(inference->function->address - inference->binary->code_start) +
					  offset};
	if (distance > 0 && distance <= UNWIND_MAX_OFFSET && state.saved_fp <= UNWIND_MAX_SLOT * WORD_SIZE) {
		row.kind = state.sp ? UNWIND_SP : UNWIND_FP;
		row.offset = (uint32_t)distance & UNWIND_MAX_OFFSET;
		row.fp_slot = (uint32_t)(state.saved_fp / WORD_SIZE) & UNWIND_MAX_SLOT;
	}
	VEC_PUSH(inference->rows, row);
}

static void end_function(struct inference *inference)
{
	for (size_t i = inference->first_row; inference->is_refuted && i < inference->rows->count; i++)
		inference->rows->items[i].kind = UNWIND_END;
	inference->first_row = inference->rows->count;
	inference->is_refuted = false;
	inference->doubtful_offset = 0;
	inference->now = inference->at_last_branch = ON_ENTRY;
}

static bool is_called(const struct inference *inference, uint64_t address)
{
	const call_site_vec *calls = &inference->calls;
	size_t before = COUNT_UP_TO(calls->items, calls->count, target, address);
	return before && calls->items[before - 1].target == address;
}

// `previous` is the last instruction that was not padding.
static void arrive(struct inference *inference, uint32_t offset, const struct instruction *previous)
{
	bool falls_here = instruction_falls_through(previous);
	// A call may never return.
	if (falls_here && !instruction_is_call(previous))
		return;
	uint32_t target = map_get(&inference->target_by_offset, offset);
	bool may_begin_another = inference->function->uncharted;
	bool is_past_all = !falls_here && previous->kind != KIND_JUMP_INDIRECT && offset > inference->furthest_target;
	bool is_aligned = (inference->function->address + offset) % FUNCTION_ALIGNMENT == 0;
	if (may_begin_another && falls_here && is_aligned && offset > inference->furthest_target) {
		inference->doubtful_offset = offset;
		inference->doubtful_row = inference->rows->count;
	}
	if (may_begin_another && (is_past_all || is_called(inference, inference->function->address + offset)))
		end_function(inference);
	else if (target != NO_INDEX)
		inference->now = inference->at_targets.items[target];
	else if (!falls_here)
		inference->now = inference->at_last_branch;
}

static void note_branch(struct inference *inference, const struct instruction *branch, const uint8_t *bytes)
{
	uint64_t target = branch->kind == KIND_JUMP_INDIRECT ? 0 : instruction_target(branch, bytes, 0);
	bool may_be_tail_call = branch->kind != KIND_BRANCH && inference->now.sp == ON_ENTRY.sp;
	if (!may_be_tail_call)
		inference->at_last_branch = inference->now;
	if (target <= branch->offset || target >= extent_of(inference->function))
		return;
	map_put(&inference->target_by_offset, target, (uint32_t)inference->at_targets.count);
	VEC_PUSH(&inference->at_targets, inference->now);
	if (!may_be_tail_call)
		inference->furthest_target = MAX(inference->furthest_target, target);
}

static void pass_instruction(struct inference *inference, const struct instruction *instruction, const uint8_t *bytes)
{
	add_row(inference, instruction->offset);
	if (instruction->kind == KIND_RETURN) {
		inference->is_refuted |= inference->now.sp && inference->now.sp != ON_ENTRY.sp;
	} else if (instruction_branches(instruction) || instruction->kind == KIND_JUMP_INDIRECT) {
		note_branch(inference, instruction, bytes);
	} else if (!instruction_is_call(instruction)) {
		struct operands operands;
		instruction_operands(instruction, bytes, &operands);
		inference->now = execute(inference->now, &operands);
	}
}

// The call before the doubtful place does not return after all. Returns the offset to go on from.
static uint32_t go_back(struct inference *inference)
{
	uint32_t offset = inference->doubtful_offset;
	inference->rows->count = inference->doubtful_row;
	inference->is_refuted = false;
	end_function(inference);
	return offset;
}

static void sweep_function(struct inference *inference, const struct function *function)
{
	const uint8_t *bytes = binary_at(inference->binary, function->address).at;
	struct instruction previous = {.kind = KIND_PLAIN}, instruction;
	inference->function = function;
	inference->at_targets.count = inference->furthest_target = 0;
	map_deinit(&inference->target_by_offset);
	uint32_t offset = 0;
	while (offset < extent_of(function)) {
		if (!instruction_decode(bytes + offset, extent_of(function) - offset, &instruction,
					&(struct instruction_extras){0}))
			break;
		instruction.offset = offset;
		offset += instruction.length;
		if (instruction.kind == KIND_PADDING)
			continue;
		arrive(inference, instruction.offset, &previous);
		pass_instruction(inference, &instruction, bytes);
		previous = instruction;
		if (inference->is_refuted && inference->doubtful_offset) {
			offset = go_back(inference);
			previous.kind = KIND_PLAIN;
		}
	}
	inference->now = (struct frame_state){0};
	add_row(inference, offset);
	end_function(inference);
}

void frame_rows_infer(const struct binary *binary, unwind_row_vec *rows)
{
	struct inference inference = {.binary = binary, .rows = rows, .first_row = rows->count, .now = ON_ENTRY};
	uint64_t swept = 0;
	VEC_EACH(function, &binary->functions) {
		bool has_table = function->frame != NO_INDEX || function->language_record;
		bool starts_empty = function->uncharted ? !function->opaque : !function->fragment;
		if (has_table || !starts_empty || (swept += extent_of(function)) > MAX_SWEPT_BYTES)
			continue;
		if (function->uncharted && !inference.calls.count)
			code_scan_calls(binary, &inference.calls);
		sweep_function(&inference, function);
	}
	VEC_FREE(&inference.calls);
	VEC_FREE(&inference.at_targets);
	map_deinit(&inference.target_by_offset);
}
