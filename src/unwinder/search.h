// Finds the unwind entry for an address, with a receipt by which to tell later that it is still the one.
#pragma once

#include "unwinder/abi.h"
#include "unwinder/modules.h"

enum origin {
	ORIGIN_PERMANENT, // there is nothing to check
	ORIGIN_LIBRARY,
	ORIGIN_REGISTRY,
	ORIGIN_UNSURE, // there is no way to check
};

// The loader does not say when a library goes, and the next may have the same addresses throughout. So a library's
// receipt has the entry's place in the index, and a digest of its address and its bytes.
struct receipt {
	uint32_t origin;
	uint32_t number; // in the index or the registry
	uint64_t stamp;  // the digest, or the registration's version
};

// It points into itself.
struct finding {
	struct cfi_section memory;
	struct cfi_fde fde;
	uint64_t fde_address;
	struct receipt receipt;
};

// `module` is the last that was needed, or has a size of 0. It may be kept only while it has a frame on the stack.
bool search_find(uint64_t address, struct loaded_module *module, struct finding *finding);
bool search_confirm(uint64_t address, struct loaded_module *module, struct receipt receipt);

EXPORT const void *_Unwind_Find_FDE(const void *pc, struct bases *bases);
EXPORT void *_Unwind_FindEnclosingFunction(const void *return_address);
