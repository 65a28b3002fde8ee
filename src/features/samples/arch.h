// What this feature asks of the machine. The machine's folder implements this.
#pragma once

#include "base/cursor.h"
#include "unwind/frame.h"

// The registers that unwinding follows, as perf numbers them.
uint64_t perf_register_mask(void);
// Takes those from a sample's record.
void perf_registers_read(struct cursor *record, struct unwind_frame *frame);

struct cpu;
// Likewise from a thread that ptrace has stopped.
void stopped_registers_read(const struct cpu *cpu, struct unwind_frame *frame);

// Whether the instruction at `offset` in a stub area is one of the program's own, and if so where it was in its
// module's code. `area` reads by offset.
bool stub_area_find_original(const struct unwind_memory *area, uint64_t offset, uint64_t *code_offset);
