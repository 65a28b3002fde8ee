// What unwinding needs to know of the machine, beyond the numbers of its registers.
#pragma once

#include "base/util.h"

// Where a ucontext_t keeps the register with this DWARF number, which is below MACHINE_DWARF_REGISTERS.
size_t unwind_context_offset(unsigned number);
