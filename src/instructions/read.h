// Decodes one instruction. It asks the machine only about a form that it has not seen.
#pragma once

#include <string.h>

#include "instructions/arch.h"
#include "instructions/forms.h"

// Facts that are used at once, and not kept.
struct instruction_extras {
	uint64_t immediate, displacement; // if they are wide enough to be addresses; or 0
	bool uses_thread_register;
};

static inline uint64_t instruction_constant(const uint8_t *bytes, unsigned offset, enum constant_form form)
{
	uint64_t value = 0;
	if (offset && form == CONSTANT_WIDE)
		memcpy(&value, bytes + offset, sizeof(uint64_t));
	else if (offset)
		memcpy(&value, bytes + offset, sizeof(uint32_t));
	return form == CONSTANT_SIGNED ? (uint64_t)(int32_t)value : value;
}

// Returns false if the bytes are no instruction. Its offset is 0.
ALWAYS_INLINE bool instruction_decode(const uint8_t *bytes, size_t size, struct instruction *instruction,
				      struct instruction_extras *extras)
{
	union form form = forms_find(bytes, size);
	if (UNLIKELY(!form.known))
		form = instruction_learn(bytes, size);
	if (!form.known || form.length > size)
		return false;
	*instruction = (struct instruction){
		.length = form.length, .kind = form.kind, .traits = form.traits, .field = form.field};
	*extras = (struct instruction_extras){
		.immediate = instruction_constant(bytes, form.immediate, form.immediate_form),
		.displacement = instruction_constant(bytes, form.displacement, form.displacement_form),
		.uses_thread_register = form.uses_thread_register,
	};
	return true;
}

// The same, for the one at `offset` in `size` bytes.
ALWAYS_INLINE bool instruction_decode_at(const uint8_t *bytes, uint32_t offset, size_t size,
					 struct instruction *instruction)
{
	struct instruction_extras extras;
	if (offset >= size || !instruction_decode(bytes + offset, size - offset, instruction, &extras))
		return false;
	instruction->offset = offset;
	return true;
}
