// What only the machine code of a Go program can tell. The architecture's folder implements this.
#pragma once

#include "code/binary.h"
#include "features/go/runtime.h"
#include "instructions/code.h"
#include "layout/point.h"

// The registers in which Go passes arguments and results, by their numbers in DWARF.
struct go_registers {
	const uint8_t *integers;
	uint8_t integer_count;
	uint8_t first_vector, vector_count;
};

extern const struct go_registers GO_REGISTERS;

// An instruction that replaces the stack pointer, and what can be captured just before it.
struct go_switch {
	uint32_t offset;
	struct capture new_sp, new_task;
	bool changes_task; // the runtime has just set the current g
	bool has_task;     // and `new_task` still holds it
};

// Returns how many the function has, which may be more than were stored.
size_t go_code_switches(const struct binary *binary, uint32_t function, const struct code *code,
			struct go_switch *switches, size_t capacity);
// An atomic exchange of a 32-bit word, and what can be captured just before it.
struct go_exchange {
	uint32_t offset;
	struct capture base, expected, desired;
	int32_t displacement; // of the word from `base`
};

typedef VEC(struct go_exchange) go_exchange_vec;

void go_code_exchanges(const struct binary *binary, uint32_t function, const struct code *code,
		       go_exchange_vec *exchanges);
// Fills in where the current g is kept, from a function that sets it. Returns false if it does not.
bool go_code_task_place(const struct binary *binary, uint32_t function, const struct code *code,
			struct go_tables *tables);

// Follows a wrapper to the call that it exists for. Returns that call's target if it is fixed. Else returns 0, and
// sets `indirect->count` if the target is loaded from the wrapper's closure. Needs no decoded code.
uint64_t go_code_callee(const struct binary *binary, uint32_t function, struct go_indirect_start *indirect);
