#include "instructions/explore.h"

#include "code/sequences.h"
#include "instructions/read.h"

// The size of the abort signature that starts at `address`, or 0.
static unsigned signature_at(const struct binary *binary, uint64_t address)
{
	for (unsigned size = ABORT_SIGNATURE_SIZE; binary->sequences.count && size < 2 * ABORT_SIGNATURE_SIZE; size++)
		if (sequences_abort_to(binary, address + size) &&
		    signature_of_abort_handler(binary, address + size) == size)
			return size;
	return 0;
}

uint64_t code_skip_filler(const struct binary *binary, uint64_t start, uint64_t limit)
{
	const uint8_t *bytes = binary_at(binary, start).at;
	uint32_t size = (uint32_t)(limit - start), offset = 0;
	while (offset < size) {
		struct instruction instruction;
		unsigned length = signature_at(binary, start + offset);
		if (!length && (!bytes[offset] || machine_is_breakpoint(bytes + offset)))
			length = 1;
		if (!length && instruction_decode_at(bytes, offset, size, &instruction) &&
		    instruction.kind == KIND_PADDING)
			length = instruction.length;
		if (!length)
			break;
		offset += length;
	}
	return MIN(start + offset, limit);
}

struct explorer {
	const struct binary *binary;
	const uint8_t *bytes;
	uint64_t start;
	uint32_t size;
	struct bitmap starts; // of instructions, by offset
	index_vec pending;
	address_vec *targets;
	struct exploration result;
};

static bool note_target(struct explorer *explorer, const struct instruction *instruction)
{
	uint64_t target = instruction_target(instruction, explorer->bytes, explorer->start);
	if (instruction_branches(instruction) && target - explorer->start < explorer->size) {
		VEC_PUSH(&explorer->pending, (uint32_t)(target - explorer->start));
		return true;
	}
	VEC_PUSH(explorer->targets, target);
	return binary_code_range(explorer->binary, target);
}

// Returns false where the bytes turn out not to be code.
static bool explore_from(struct explorer *explorer, uint32_t offset)
{
	struct instruction instruction;
	for (bool after_call = false; !bitmap_has(&explorer->starts, offset); offset += instruction.length) {
		// Code may run on into the next function, and a call at the end does not return.
		if (!instruction_decode_at(explorer->bytes, offset, explorer->size, &instruction))
			return after_call || offset == explorer->size;
		uint32_t end = instruction_end(&instruction);
		if (bitmap_next(&explorer->starts, offset + 1, end) < end)
			return false;
		bitmap_add(&explorer->starts, offset);
		explorer->result.end = MAX(explorer->result.end, explorer->start + end);
		explorer->result.has_indirect_jump |= instruction.kind == KIND_JUMP_INDIRECT;
		bool has_target = instruction.kind == KIND_CALL || instruction_branches(&instruction);
		if (has_target && !note_target(explorer, &instruction))
			return false;
		if (!instruction_falls_through(&instruction))
			return true;
		after_call = instruction_is_call(&instruction) || (after_call && instruction.kind == KIND_PADDING);
	}
	return true;
}

struct exploration code_explore(const struct binary *binary, uint64_t start, uint64_t limit, address_vec *targets)
{
	struct explorer explorer = {.binary = binary,
				    .bytes = binary_at(binary, start).at,
				    .start = start,
				    .size = (uint32_t)(limit - start),
				    .targets = targets,
				    .result = {.end = start, .is_code = true}};
	bitmap_init(&explorer.starts, 0, explorer.size);
	VEC_PUSH(&explorer.pending, 0);
	while (explorer.pending.count && explorer.result.is_code)
		explorer.result.is_code = explore_from(&explorer, VEC_POP(&explorer.pending));
	bitmap_deinit(&explorer.starts);
	VEC_FREE(&explorer.pending);
	return explorer.result;
}

struct sweep code_sweep(const struct binary *binary, uint64_t start, uint64_t limit)
{
	const uint8_t *bytes = binary_at(binary, start).at;
	uint32_t size = (uint32_t)(limit - start);
	struct sweep sweep = {0};
	struct instruction instruction;
	for (uint32_t offset = 0; offset < size; offset += instruction.length) {
		if (!instruction_decode_at(bytes, offset, size, &instruction) ||
		    instruction_is_unlikely(&instruction, bytes)) {
			bool ends_in_filler = sweep.is_code && code_skip_filler(binary, start + offset, limit) == limit;
			return (struct sweep){.is_code = ends_in_filler};
		}
		sweep.is_code |= !instruction_falls_through(&instruction) || instruction_is_call(&instruction);
		sweep.has_syscall |= instruction.kind == KIND_SYSCALL;
	}
	return sweep;
}
