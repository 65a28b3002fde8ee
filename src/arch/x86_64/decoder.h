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
// Adds the target of a jump table's entry to the landmarks.
void tables_add_case(struct decoder *decoder, uint64_t target);
// Adds the targets of jump tables to the landmarks.
void tables_read(struct decoder *decoder);
// Marks system calls and changes of stack.
void hooks_mark(struct decoder *decoder);
// Sets the entry of a Go function that checks its stack.
void go_code_find_entry(struct decoder *decoder);
// Appends the abort handlers of the function's restartable sequences, and links it to those that lie elsewhere.
void restartable_add_handlers(struct decoder *decoder, address_vec *roots);
// How many bytes before an abort handler belong to its signature.
unsigned restartable_signature_size(const struct binary *binary, uint64_t handler);
// Refuses the function if this address, which it takes, is an abort handler's that no descriptor in the file has.
void restartable_check_address(struct decoder *decoder, uint64_t address);

// Offsets in a function that was built with -fsplit-stack.
struct split_check {
	uint32_t branch;      // the check's
	uint32_t lone_return; // after the call that grows the stack; 0 in any other function
	uint32_t body;
};

// It needs no instructions to have been found.
struct split_check split_stack_find(const struct decoder *decoder);
// Sets the entry, and marks the ways to it.
void split_stack_mark(struct decoder *decoder, struct split_check check);
// If this load of the stack pointer is the one in __morestack, marks both of that function's changes of stack.
bool split_stack_mark_switches(struct decoder *decoder, uint32_t index);

// Finds the jumps that leave the function.
void links_find(struct decoder *decoder);
