// Tells the jumps that leave a function from those that stay in it.
#include "arch/x86_64/decoder.h"
#include "code/eh_frame.h"
#include "code/hooks.h"

enum {
	LOOK_BACK = 12
};

// The slot that the linkage stub at `address` jumps through, or 0.
static uint64_t linkage_slot(const struct binary *binary, uint64_t address)
{
	struct cursor stub = binary_at(binary, address);
	struct instruction instruction = {0};
	struct instruction_extras extras;
	for (uint32_t offset = 0, tries = 0; tries < 2 && offset < cursor_left(&stub);
	     tries++, offset += instruction.length) {
		if (!instruction_decode(stub.at + offset, cursor_left(&stub) - offset, &instruction, &extras))
			break;
		instruction.offset = offset;
		if (instruction.kind == KIND_JUMP_INDIRECT && (instruction.traits & TRAIT_RELATIVE))
			return instruction_target(&instruction, stub.at, address);
	}
	return 0;
}

static bool frame_may_be_empty(const struct decoder *decoder, const struct instruction *instruction)
{
	uint64_t address = decoder->function->address + instruction->offset;
	if (decoder->function->language_record)
		return decoder->binary->language->frame_size(decoder->binary, decoder->function, address) <= 0;
	enum frame_shape shape = eh_frame_shape(decoder->binary, decoder->function, address);
	return shape == FRAME_EMPTY || shape == FRAME_UNKNOWN;
}

bool links_jump_returns(const struct decoder *decoder, const struct instruction *jump)
{
	enum {
		RETURN_OPCODE = 0xc3
	};
	uint64_t target = decoder_target(decoder, jump);
	struct cursor bytes = binary_at(decoder->binary, target);
	if (jump->kind != KIND_BRANCH || cursor_u8(&bytes) != RETURN_OPCODE)
		return false;
	uint32_t index = binary_function_at(decoder->binary, target), frame = decoder->function->frame;
	const struct function *other = index == NO_INDEX ? NULL : &decoder->binary->functions.items[index];
	return other && other != decoder->function &&
	       (other->fragment || (other->symbol == NO_INDEX && frame != NO_INDEX && other->frame == frame + 1 &&
				    other < decoder->function));
}

static void link_direct(struct decoder *decoder, const struct instruction *jump)
{
	struct link link = {decoder_target(decoder, jump), jump->offset, .conditional = jump->kind != KIND_JUMP};
	if (link.target - decoder->function->address < decoder->function->reach)
		return;
	if ((jump->traits & TRAIT_SPECULATIVE) && decoder->code->irregular)
		return;
	link.kind = jump->kind != KIND_BRANCH_FIXED && frame_may_be_empty(decoder, jump) ? LINK_TAIL : LINK_CONTINUE;
	if (links_jump_returns(decoder, jump))
		link.kind = LINK_RETURN;
	if (link.kind == LINK_TAIL && binary_function_at(decoder->binary, link.target) == NO_INDEX) {
		uint64_t slot = linkage_slot(decoder->binary, link.target);
		if (slot && binary_import_at(decoder->binary, slot)) {
			link.kind = LINK_IMPORT;
			link.target = slot;
		}
	}
	VEC_PUSH(&decoder->code->links, link);
}

// Whether the jump's register was last written by arithmetic, as a table's offset plus its base is.
static bool target_is_computed(const struct decoder *decoder, const struct instruction *jump, ZydisRegister reg)
{
	for (const struct instruction *at = jump - 1; at >= decoder->code->instructions && jump - at <= LOOK_BACK;
	     at--) {
		if (!instruction_falls_through(at) || instruction_is_call(at))
			break;
		struct operands operands;
		instruction_operands(at, decoder->bytes, &operands);
		if (!operands_write(&operands, reg))
			continue;
		ZydisMnemonic mnemonic = operands.info.mnemonic;
		if (mnemonic == ZYDIS_MNEMONIC_LEA)
			return !(at->traits & TRAIT_RELATIVE);
		if (mnemonic != ZYDIS_MNEMONIC_MOV || !operand_register(&operands.items[1]))
			return mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB ||
			       mnemonic == ZYDIS_MNEMONIC_OR || mnemonic == ZYDIS_MNEMONIC_INC;
		reg = operand_register(&operands.items[1]);
	}
	return false;
}

static bool stays_inside(struct decoder *decoder, const struct instruction *jump)
{
	struct operands operands;
	instruction_operands(jump, decoder->bytes, &operands);
	const ZydisDecodedOperand *target = &operands.items[0];
	if (target->type == ZYDIS_OPERAND_TYPE_REGISTER) {
		if (!target_is_computed(decoder, jump, operand_register(target)))
			return false;
		decoder->code->has_computed_jump |= !decoder->has_table;
		return decoder->has_table;
	}
	if (decoder->function->language_record)
		return decoder->has_table && target->mem.scale == 8;
	if (target->mem.base != ZYDIS_REGISTER_NONE || target->mem.scale != 8)
		return false;
	struct cursor table = binary_at(decoder->binary, (uint64_t)target->mem.disp.value);
	size_t cases = 0;
	for (uint64_t address;
	     (address = cursor_u64(&table)) - decoder->function->address - 1 < decoder->function->size; cases++)
		bitmap_add(&decoder->landmarks->cases, address);
	return cases > 0;
}

static void link_indirect(struct decoder *decoder, struct instruction *jump)
{
	if (jump->traits & TRAIT_HOOK)
		return;
	if (!(jump->traits & TRAIT_RELATIVE) && stays_inside(decoder, jump))
		return;
	if (!frame_may_be_empty(decoder, jump))
		return;
	uint64_t slot = jump->traits & TRAIT_RELATIVE ? decoder_target(decoder, jump) : 0;
	if (slot && binary_import_at(decoder->binary, slot)) {
		VEC_PUSH(&decoder->code->links, (struct link){slot, jump->offset, .kind = LINK_IMPORT});
	} else {
		jump->traits |= TRAIT_MAY_LEAVE;
		decoder->code->has_indirect_tail = true;
	}
}

static bool never_returns(const struct binary *binary, uint64_t address)
{
	uint32_t index = binary_function_at(binary, address);
	const struct function *callee = index == NO_INDEX ? NULL : &binary->functions.items[index];
	if (!callee || callee->address != address || !callee->size)
		return false;
	const uint8_t *bytes = binary_at(binary, address).at;
	struct instruction step = {0};
	struct instruction_extras extras;
	for (uint32_t offset = 0; offset < callee->size; offset += step.length) {
		if (!instruction_decode(bytes + offset, callee->size - offset, &step, &extras))
			return false;
		step.offset = offset;
		if (instruction_branches(&step) ? instruction_target(&step, bytes, 0) >= callee->size
						: !instruction_falls_through(&step))
			return false;
	}
	return step.kind == KIND_CALL || step.kind == KIND_JUMP;
}

// A return just after a call has one byte to itself, and nothing can be done about that unless the call never returns.
static void check_call_before_return(const struct decoder *decoder, struct instruction *call)
{
	if (never_returns(decoder->binary, decoder_target(decoder, call)))
		call->traits |= TRAIT_STRONG;
}

void links_find(struct decoder *decoder)
{
	for (uint32_t i = 0; i < decoder->code->instruction_count; i++) {
		struct instruction *instruction = &decoder->code->instructions[i];
		if (instruction_branches(instruction))
			link_direct(decoder, instruction);
		else if (instruction->kind == KIND_JUMP_INDIRECT)
			link_indirect(decoder, instruction);
		else if (instruction->kind == KIND_RETURN && i > 0 && instruction[-1].kind == KIND_CALL)
			check_call_before_return(decoder, instruction - 1);
	}
	if (decoder->code->irregular && decoder->code->has_indirect_jump)
		decoder->code->problem = "mixes data with indirect jumps";
}
