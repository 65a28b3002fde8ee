// Random x86-64 functions that always return.
//
// They compute in rax, rcx, rdx, rsi, rdi, the flags and a page of data. r8 limits how often they loop. Each call or
// tail call first adds its callee's weight to r9, by way of r10.
#pragma once

#include "unit.h"

enum {
	FUNCTION_COUNT = 6,
	CODE_ADDRESS = 0x1000,
	CODE_SIZE = 0x2000,
	DATA_ADDRESS = CODE_ADDRESS + CODE_SIZE,
	DATA_SIZE = 256,
};

struct random_code {
	uint8_t bytes[CODE_SIZE];
	uint32_t size;
	struct {
		uint32_t offset, size;
	} functions[FUNCTION_COUNT]; // each calls only later ones
};

void random_code_init(struct random_code *code, struct random *random, const uint32_t weights[FUNCTION_COUNT]);
