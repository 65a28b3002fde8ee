// What templates.S defines.
#pragma once

#include "arch/x86_64/protocol/stub_area.h"

// Each is followed by its bodies.
extern const struct stub_area_header plain_template, fenced_template, gated_template, gated_fenced_template;

extern const uint8_t borrowed_call_code[];
extern const uint64_t borrowed_call_size;

// Follows that code.
struct borrowed_call {
	uint64_t mask, rax, rdi, rsi, rdx, r10, r8, r9, rcx, r11, rip;
};
