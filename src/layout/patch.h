// Bytes to be written over a module's code.
#pragma once

#include "base/vec.h"

enum {
	MAX_PATCH_SIZE = 15
};

struct patch {
	uint64_t address; // in the file's terms
	uint8_t size;
	uint8_t bytes[MAX_PATCH_SIZE];
};

typedef VEC(struct patch) patch_vec;
