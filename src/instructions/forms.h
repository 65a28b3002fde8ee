// Remembers what the machine said of each instruction, by the bytes before its displacement and immediate. Code
// repeats a few thousand such forms, and looking one up is many times as fast as decoding it. Any thread may call
// these.
#pragma once

#include <stdatomic.h>

#include "base/util.h"

enum constant_form {
	CONSTANT_UNSIGNED,
	CONSTANT_SIGNED,
	CONSTANT_WIDE,
};

union form {
	struct {
		uint32_t length : 4, kind : 4, traits : 4, field : 4;
		// Where the constants that may be addresses lie, or 0; and their enum constant_form.
		uint32_t immediate : 4, immediate_form : 2, displacement : 4, displacement_form : 2;
		uint32_t uses_thread_register : 1, unused : 2, known : 1;
	};
	uint32_t bits; // unless `known`: the number of a node, or 0
};

#define MAX_FORM_NODES 16384

// A tree, by one byte after another.
extern _Atomic uint32_t form_nodes[MAX_FORM_NODES][256];

// The result is not `known` if the form is new. It may be longer than `size`.
static inline union form forms_find(const uint8_t *bytes, size_t size)
{
	union form form = {.bits = 0};
	for (size_t i = 0; i < size; i++) {
		form.bits = atomic_load_explicit(&form_nodes[form.bits][bytes[i]], memory_order_relaxed);
		if (form.known || !form.bits)
			break;
	}
	return form;
}

// The form must follow from the first `size` bytes alone.
void forms_add(const uint8_t *bytes, size_t size, union form form);
