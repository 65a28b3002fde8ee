// Code built with -fsplit-stack. Each function first compares the stack pointer with a limit. If it is short of room,
// it runs `call __morestack; ret`, and that calls the address after the `ret` on a new piece of stack.
//
// So a call begins for good only after the check, as in Go, and that lone `ret` ends nothing.
#include "arch/x86_64/instructions/split_stack.h"

#include "arch/x86_64/instructions/operands.h"
#include "instructions/read.h"

enum {
	LIMIT_OFFSET = 0x70, // from the thread pointer
	MAX_STEPS = 6,       // instructions in a check, or on the way to the call
};

static bool names_limit(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.segment == ZYDIS_REGISTER_FS &&
	       !operand->mem.base && operand->mem.disp.value == LIMIT_OFFSET;
}

// Replaces `*step` by the instruction that follows it.
static bool advance(const struct decoder *decoder, struct instruction *step)
{
	return instruction_decode_at(decoder->bytes, instruction_end(step), decoder->function->reach, step);
}

// Spares nearly all other functions a full decode.
static bool may_begin_check(const uint8_t *bytes, const struct instruction *first)
{
	enum {
		FS_PREFIX = 0x64,
		SET_CARRY = 0xf9,
		REX_WR = 0x4c,
		LEA = 0x8d,
	};
	const uint8_t *opcode = bytes + first->offset;
	return opcode[0] == FS_PREFIX || opcode[0] == SET_CARRY || (opcode[0] == REX_WR && opcode[1] == LEA);
}

static bool find_check(const struct decoder *decoder, struct instruction *branch)
{
	struct instruction step = {0};
	bool found = advance(decoder, &step) && (step.kind != KIND_FIXED || advance(decoder, &step));
	if (!found || !may_begin_check(decoder->bytes, &step))
		return false;
	bool compared = false;
	for (unsigned i = 0; i < MAX_STEPS && step.kind <= KIND_PADDING; i++) {
		struct operands operands;
		instruction_operands(&step, decoder->bytes, &operands);
		compared |= operands.info.mnemonic == ZYDIS_MNEMONIC_CMP && names_limit(&operands.items[1]);
		// The linker puts this in its place, in a function that calls code without such checks.
		compared |= operands.info.mnemonic == ZYDIS_MNEMONIC_STC;
		if (!advance(decoder, &step))
			return false;
	}
	*branch = step;
	return compared && step.kind == KIND_BRANCH;
}

// The offset of the `ret`, if the code at `offset` asks for more stack; or 0.
static uint32_t find_growth(const struct decoder *decoder, uint32_t offset)
{
	struct instruction step = {.offset = offset};
	bool gives_size = false;
	for (unsigned i = 0; i < MAX_STEPS && advance(decoder, &step); i++) {
		if (instruction_is_call(&step)) {
			bool returns = advance(decoder, &step) && step.kind == KIND_RETURN && step.length == 1;
			return gives_size && returns ? step.offset : 0;
		}
		if (step.kind != KIND_PLAIN)
			break;
		struct operands operands;
		instruction_operands(&step, decoder->bytes, &operands);
		gives_size |= operands_write(&operands, ZYDIS_REGISTER_R10);
	}
	return 0;
}

struct split_check split_stack_find(const struct decoder *decoder)
{
	struct instruction branch;
	if (!find_check(decoder, &branch))
		return (struct split_check){0};
	uint64_t taken = instruction_target(&branch, decoder->bytes, 0);
	uint32_t untaken = instruction_end(&branch);
	if (taken >= decoder->function->reach)
		return (struct split_check){0};
	uint32_t lone_return = find_growth(decoder, (uint32_t)taken);
	if (lone_return)
		return (struct split_check){.branch = branch.offset, .lone_return = lone_return, .body = untaken};
	lone_return = find_growth(decoder, untaken);
	return (struct split_check){.branch = branch.offset, .lone_return = lone_return, .body = (uint32_t)taken};
}

static void note_way_in(struct decoder *decoder, struct instruction *branch, uint32_t body)
{
	if (instruction_branches(branch) && instruction_target(branch, decoder->bytes, 0) == body)
		branch->traits |= TRAIT_STRONG;
}

void split_stack_set_entry(struct decoder *decoder, struct split_check check)
{
	struct code *code = decoder->code;
	uint64_t address = decoder->function->address;
	uint32_t branch = decoder_find(decoder, address + check.branch);
	uint32_t lone_return = decoder_find(decoder, address + check.lone_return);
	if (branch == NO_INDEX || lone_return == NO_INDEX || decoder_find(decoder, address + check.body) == NO_INDEX)
		return;
	code->entry = check.body;
	code->instructions[lone_return].kind = KIND_STOP;
	note_way_in(decoder, &code->instructions[branch], check.body);
	// A nested function first takes back its static chain.
	for (uint32_t i = lone_return + 1; i < code->instruction_count; i++) {
		struct instruction *step = &code->instructions[i];
		if (step->offset == check.body)
			break;
		note_way_in(decoder, step, check.body);
		if (step->kind != KIND_PLAIN)
			break;
	}
}

static bool sets_limit_soon(const struct decoder *decoder, uint32_t index)
{
	const struct code *code = decoder->code;
	for (uint32_t i = index + 1; i < code->instruction_count && i - index < MAX_STEPS; i++) {
		struct operands operands;
		instruction_operands(&code->instructions[i], decoder->bytes, &operands);
		if (operands.info.mnemonic == ZYDIS_MNEMONIC_MOV && names_limit(&operands.items[0]))
			return true;
	}
	return false;
}

bool split_stack_hook_switches(struct decoder *decoder, uint32_t index)
{
	struct code *code = decoder->code;
	if (!sets_limit_soon(decoder, index))
		return false;
	struct instruction *load = &code->instructions[index], *restore = NULL, *leave = NULL;
	for (struct instruction *at = load; at < code->instructions + code->instruction_count && !leave; at++) {
		if (at->traits & TRAIT_SP_RESTORE)
			restore = at;
		if (at->kind == KIND_RETURN)
			leave = at;
	}
	if (!restore || !leave)
		return false;
	load->traits |= TRAIT_HOOK;
	load[1].traits |= TRAIT_HOOK | TRAIT_STRONG;
	restore->traits |= TRAIT_HOOK | TRAIT_SP_LOAD;
	leave->traits |= TRAIT_HOOK | TRAIT_STRONG;
	code->has_hooks = true;
	return true;
}
