// What the library needs of the machine. Registers are passed as arrays, by DWARF number.
//
// Each entry point that unwinds is a few instructions of arch/'s. They call a function of C's with the same arguments,
// and after those the caller's registers: those that a callee preserves, the stack pointer and the return address.
#pragma once

#include "unwinder/abi.h"

EXPORT enum reason _Unwind_ForcedUnwind(struct exception *exception, stop_function *stop, void *argument);

// Goes on with those registers, and the two that carry an exception or a result.
_Noreturn void unwinder_install(const uint64_t *registers);
// Whether the code there only returns from a signal handler. Some C libraries give that no unwind entry.
bool unwinder_is_signal_return(const void *code, size_t readable);
