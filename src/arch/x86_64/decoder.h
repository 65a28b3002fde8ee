// One function while it is being decoded: flow.c finds the instructions, and the other steps then mark them.
#pragma once

#include "arch/code.h"
#include "arch/x86_64/instruction.h"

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

// Whether the jump leads straight to a return in the function's cold part.
bool links_jump_returns(const struct decoder *decoder, const struct instruction *jump);
// Adds the targets of jump tables to the landmarks.
void tables_read(struct decoder *decoder);
// Marks system calls and changes of stack.
void hooks_mark(struct decoder *decoder);
// Sets the entry of a Go function that checks its stack.
void go_code_find_entry(struct decoder *decoder);
// Finds the jumps that leave the function.
void links_find(struct decoder *decoder);
