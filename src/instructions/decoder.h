// One function while it is being decoded: flow.c finds the instructions, and later steps give them their traits.
#pragma once

#include "code/binary.h"
#include "instructions/code.h"

struct decoder {
	const struct binary *binary;
	const struct function *function;
	const uint8_t *bytes;
	struct landmarks *landmarks;
	struct code *code;
	bool has_table;
};

static inline uint64_t decoder_target(const struct decoder *decoder, const struct instruction *instruction)
{
	return instruction_target(instruction, decoder->bytes, decoder->function->address);
}

// The index of the function's own instruction at `address`, or NO_INDEX.
static inline uint32_t decoder_find(const struct decoder *decoder, uint64_t address)
{
	return instruction_find(decoder->code->instructions, decoder->code->instruction_count,
				address - decoder->function->address);
}

// Whether the address lies in the function, and is not its start.
static inline bool decoder_is_inside(const struct decoder *decoder, uint64_t address)
{
	return address - decoder->function->address - 1 < decoder->function->size;
}
