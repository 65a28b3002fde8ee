// The registers of a sample.
#include <asm/perf_regs.h>

#include "features/samples/arch.h"

// By DWARF number.
static const uint8_t PERF_NUMBERS[MACHINE_DWARF_REGISTERS] = {
	PERF_REG_X86_AX,  PERF_REG_X86_DX,  PERF_REG_X86_CX,  PERF_REG_X86_BX,  PERF_REG_X86_SI,  PERF_REG_X86_DI,
	PERF_REG_X86_BP,  PERF_REG_X86_SP,  PERF_REG_X86_R8,  PERF_REG_X86_R9,  PERF_REG_X86_R10, PERF_REG_X86_R11,
	PERF_REG_X86_R12, PERF_REG_X86_R13, PERF_REG_X86_R14, PERF_REG_X86_R15, PERF_REG_X86_IP,
};

uint64_t perf_register_mask(void)
{
	uint64_t mask = 0;
	for (unsigned number = 0; number < MACHINE_DWARF_REGISTERS; number++)
		mask |= UINT64_C(1) << PERF_NUMBERS[number];
	return mask;
}

void perf_registers_read(struct cursor *record, struct unwind_frame *frame)
{
	uint64_t values[PERF_REG_X86_64_MAX] = {0};
	for (uint64_t left = perf_register_mask(); left; left &= left - 1)
		values[__builtin_ctzll(left)] = cursor_u64(record);
	for (unsigned number = 0; number < MACHINE_DWARF_REGISTERS; number++)
		unwind_frame_set(frame, number, values[PERF_NUMBERS[number]]);
}
