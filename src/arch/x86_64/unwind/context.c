// Where the kernel saves the registers of code that a signal interrupts.
#include <asm/sigcontext.h>
#include <asm/signal.h>
#include <asm/ucontext.h>

#include "arch/machine.h"
#include "unwind/arch.h"

#define SAVED(name) offsetof(struct ucontext, uc_mcontext.name)

size_t unwind_context_offset(unsigned number)
{
	static const uint8_t offsets[MACHINE_DWARF_REGISTERS] = {
		SAVED(rax), SAVED(rdx), SAVED(rcx), SAVED(rbx), SAVED(rsi), SAVED(rdi),
		SAVED(rbp), SAVED(rsp), SAVED(r8),  SAVED(r9),  SAVED(r10), SAVED(r11),
		SAVED(r12), SAVED(r13), SAVED(r14), SAVED(r15), SAVED(rip),
	};
	return offsets[number];
}
