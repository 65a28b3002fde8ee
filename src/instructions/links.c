#include "instructions/links.h"

#include "code/eh_frame.h"
#include "code/hooks.h"
#include "instructions/read.h"

uint64_t links_slot_of_stub(const struct binary *binary, uint64_t address)
{
	struct cursor stub = binary_at(binary, address);
	struct instruction step = {0};
	// A landing instruction for indirect branches may come first.
	for (unsigned tries = 0; tries < 2; tries++) {
		if (!instruction_decode_at(stub.at, instruction_end(&step), cursor_left(&stub), &step))
			break;
		if (step.kind == KIND_JUMP_INDIRECT && (step.traits & TRAIT_RELATIVE))
			return instruction_target(&step, stub.at, address);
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

void links_add_case(struct decoder *decoder, uint64_t target)
{
	const struct function *own = decoder->function;
	if (target == own->address + own->size)
		return;
	if (target - own->address < own->reach) {
		bitmap_add(&decoder->landmarks->cases, target);
		return;
	}
	bitmap_add(&decoder->landmarks->roots, target);
	VEC_EACH(link, &decoder->code->links)
		if (link->target == target)
			return;
	struct link link = {.target = target, .offset = own->reach, .kind = LINK_CONTINUE, .conditional = true};
	VEC_PUSH(&decoder->code->links, link);
}

bool links_jump_returns(const struct decoder *decoder, const struct instruction *jump)
{
	if (jump->kind != KIND_BRANCH)
		return false;
	uint64_t target = decoder_target(decoder, jump);
	struct cursor bytes = binary_at(decoder->binary, target);
	if (!cursor_left(&bytes) || !machine_is_plain_return(bytes.at))
		return false;
	uint32_t index = binary_function_at(decoder->binary, target);
	const struct function *other = index == NO_INDEX ? NULL : &decoder->binary->functions.items[index];
	if (!other || other == decoder->function)
		return false;
	return other->fragment || (other->symbol == NO_INDEX && function_may_be_cold_part_of(other, decoder->function));
}

static void link_direct(struct decoder *decoder, const struct instruction *jump)
{
	struct link link = {.target = decoder_target(decoder, jump),
			    .offset = jump->offset,
			    .conditional = jump->kind != KIND_JUMP};
	if (link.target - decoder->function->address < decoder->function->reach)
		return;
	if ((jump->traits & TRAIT_SPECULATIVE) && decoder->code->irregular)
		return;
	link.kind = jump->kind != KIND_BRANCH_FIXED && frame_may_be_empty(decoder, jump) ? LINK_TAIL : LINK_CONTINUE;
	if (links_jump_returns(decoder, jump))
		link.kind = LINK_RETURN;
	if (link.kind == LINK_TAIL && binary_function_at(decoder->binary, link.target) == NO_INDEX) {
		uint64_t slot = links_slot_of_stub(decoder->binary, link.target);
		if (slot && binary_import_at(decoder->binary, slot)) {
			link.kind = LINK_IMPORT;
			link.target = slot;
		}
	}
	VEC_PUSH(&decoder->code->links, link);
}

static void link_indirect(struct decoder *decoder, struct instruction *jump)
{
	if (jump->traits & TRAIT_HOOK)
		return;
	if (!(jump->traits & TRAIT_RELATIVE) && tables_keep_inside(decoder, jump))
		return;
	if (!frame_may_be_empty(decoder, jump))
		return;
	uint64_t slot = jump->traits & TRAIT_RELATIVE ? decoder_target(decoder, jump) : 0;
	if (slot && binary_import_at(decoder->binary, slot)) {
		VEC_PUSH(&decoder->code->links,
			 (struct link){.target = slot, .offset = jump->offset, .kind = LINK_IMPORT});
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
	for (uint32_t offset = 0; offset < callee->size; offset += step.length) {
		if (!instruction_decode_at(bytes, offset, callee->size, &step))
			return false;
		bool leaves = instruction_branches(&step) ? instruction_target(&step, bytes, 0) >= callee->size
							  : !instruction_falls_through(&step);
		if (leaves)
			return false;
	}
	return step.kind == KIND_CALL || step.kind == KIND_JUMP;
}

// A return just after a call has no room for a jump, and nothing can be done about that unless the call never returns.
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
