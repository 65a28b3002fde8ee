// What decoding must know of a function's restartable sequences.
#include "arch/x86_64/decoder.h"
#include "code/sequences.h"

enum {
	WRAPPER_SIZE = 3
};

void restartable_add_handlers(struct decoder *decoder, address_vec *roots)
{
	const struct binary *binary = decoder->binary;
	const struct function *function = decoder->function;
	for (size_t i = sequences_from(binary, function->address); i < binary->sequences.count; i++) {
		const struct sequence *sequence = &binary->sequences.items[i];
		if (sequence->start - function->address >= function->reach)
			break;
		VEC_PUSH(roots, sequence->abort);
		if (sequence->abort - function->address < function->reach)
			continue;
		struct link link = {.target = sequence->abort,
				    .offset = function->reach,
				    .kind = LINK_CONTINUE,
				    .conditional = true};
		VEC_PUSH(&decoder->code->links, link);
	}
}

// Libraries make the signature the operand of ud1 or of a nop, to keep disassemblers in step.
unsigned restartable_signature_size(const struct binary *binary, uint64_t handler)
{
	static const uint8_t trap[WRAPPER_SIZE] = {0x0f, 0xb9, 0x3d}, nop[WRAPPER_SIZE] = {0x0f, 0x1f, 0x05};
	struct cursor before = binary_at(binary, handler - ABORT_SIGNATURE_SIZE - WRAPPER_SIZE);
	const uint8_t *bytes = cursor_take(&before, WRAPPER_SIZE);
	bool wrapped = bytes && (!memcmp(bytes, trap, WRAPPER_SIZE) || !memcmp(bytes, nop, WRAPPER_SIZE));
	return ABORT_SIGNATURE_SIZE + (wrapped ? WRAPPER_SIZE : 0);
}

void restartable_check_address(struct decoder *decoder, uint64_t address)
{
	const struct binary *binary = decoder->binary;
	if (address - binary->code_start >= binary->code_end - binary->code_start)
		return;
	if (sequences_signature_precedes(binary, address) && !sequences_abort_to(binary, address))
		decoder->code->problem = "describes a restartable sequence only as it runs";
}
