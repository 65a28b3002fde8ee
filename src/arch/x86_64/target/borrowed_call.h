// What borrowed_call.S defines.
#pragma once

#include <stdint.h>

extern const uint8_t borrowed_call_code[];
extern const uint64_t borrowed_call_size;

// Follows that code.
struct borrowed_call {
	uint64_t mask, rax, rdi, rsi, rdx, r10, r8, r9, rcx, r11, rip;
};
