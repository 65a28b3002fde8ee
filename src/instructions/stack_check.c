#include "instructions/stack_check.h"

#include "code/hooks.h"

// In instructions.
enum {
	MAX_CHECK_LENGTH = 12,
	MAX_GROWTH_LENGTH = 64,
};

// Saves the arguments, calls the runtime, and starts the function again.
static bool grows_stack(const struct decoder *decoder, uint32_t index)
{
	unsigned calls = 0;
	for (uint32_t i = index; i < decoder->code->instruction_count && i - index < MAX_GROWTH_LENGTH; i++) {
		const struct instruction *at = &decoder->code->instructions[i];
		if (at->kind == KIND_JUMP)
			return calls == 1 && decoder_target(decoder, at) == decoder->function->address;
		if (at->kind > KIND_CALL_INDIRECT)
			break;
		calls += instruction_is_call(at);
	}
	return false;
}

void stack_check_set_entry(struct decoder *decoder)
{
	const struct binary *binary = decoder->binary;
	const struct function *function = decoder->function;
	for (uint32_t i = 0; i < decoder->code->instruction_count && i < MAX_CHECK_LENGTH; i++) {
		const struct instruction *at = &decoder->code->instructions[i];
		if (binary->language->frame_size(binary, function, function->address + at->offset) != 0)
			return;
		if (at->kind == KIND_PLAIN || at->kind == KIND_PADDING)
			continue;
		if (at->kind != KIND_BRANCH ||
		    !grows_stack(decoder, decoder_find(decoder, decoder_target(decoder, at))))
			return;
		decoder->code->entry = instruction_end(at);
	}
}
