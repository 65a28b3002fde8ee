// Finds the program or library that an address is in. From glibc 2.35, that takes no lock.
#pragma once

#include "unwind/cfi_index.h"

struct loaded_module {
	uint64_t start, size;
	struct cfi_index index; // zeroed if it has none
	bool is_permanent;      // it is known never to be unloaded
};

// Leaves `module` as it was if there is none.
bool modules_find(uint64_t address, struct loaded_module *module);
