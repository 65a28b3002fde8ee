// What a full step works on: the registers of one frame, and a way to read the thread's memory.
#pragma once

#include "arch/machine.h"
#include "base/util.h"

// Registers go by their DWARF numbers. After a call, only those that a callee must preserve mean anything.
struct unwind_frame {
	uint64_t registers[MACHINE_DWARF_REGISTERS];
	uint64_t known;   // a bit for each
	bool interrupted; // its program counter is where code was stopped, and not a return address
};

#define UNWIND_ALL_KNOWN (UINT64_MAX >> (64 - MACHINE_DWARF_REGISTERS))

struct unwind_memory {
	// Reads a number of 1 to 8 bytes, or returns false. The address comes from untrusted rules.
	bool (*read)(void *context, uint64_t address, unsigned size, uint64_t *value);
	void *context;
};

// Any number may be asked for.
static inline bool unwind_frame_get(const struct unwind_frame *frame, uint64_t number, uint64_t *value)
{
	if (number >= MACHINE_DWARF_REGISTERS || !(frame->known >> number & 1))
		return false;
	*value = frame->registers[number];
	return true;
}

static inline void unwind_frame_set(struct unwind_frame *frame, unsigned number, uint64_t value)
{
	frame->registers[number] = value;
	frame->known |= UINT64_C(1) << number;
}

// The address whose row applies. A return address may lie just past the end of its function.
static inline uint64_t unwind_frame_address(const struct unwind_frame *frame)
{
	return frame->registers[MACHINE_DWARF_PC] - !frame->interrupted;
}
