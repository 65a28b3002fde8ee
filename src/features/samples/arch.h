// What this feature asks of the machine. The machine's folder implements this.
#pragma once

#include "base/cursor.h"
#include "unwind/frame.h"

// The registers that unwinding follows, as perf numbers them.
uint64_t perf_register_mask(void);
// Takes those from a sample's record.
void perf_registers_read(struct cursor *record, struct unwind_frame *frame);
// The instruction in those bytes, as an assembler would take it. Sets `*target` if it names an address to go to. The
// caller frees the text.
char *instruction_text(struct cursor bytes, uint64_t address, uint64_t *target);
