#include "instructions/restartable.h"

#include "code/sequences.h"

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

void restartable_check_address(struct decoder *decoder, uint64_t address)
{
	const struct binary *binary = decoder->binary;
	if (address - binary->code_start >= binary->code_end - binary->code_start)
		return;
	if (sequences_signature_precedes(binary, address) && !sequences_abort_to(binary, address))
		decoder->code->problem = "describes a restartable sequence only as it runs";
}
