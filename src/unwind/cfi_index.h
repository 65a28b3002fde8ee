// Finds the FDE for an address through .eh_frame_hdr, in which the linker lists them in order.
#pragma once

#include "unwind/cfi_entries.h"

struct cfi_index {
	struct cfi_section header;
	uint64_t eh_frame_address;    // or 0
	uint64_t table_offset, count; // `count` is 0 if there is no table that can be searched
	uint8_t encoding, field_size; // of the table, which has two fields for each FDE
};

// `header` starts with .eh_frame_hdr. Returns false if it does not even say where .eh_frame is.
bool cfi_index_read(struct cfi_index *index, struct cfi_section header);
// These two need a table. The first gives the number of the only FDE that may cover the address.
uint64_t cfi_index_search(const struct cfi_index *index, uint64_t address);
uint64_t cfi_index_fde_address(const struct cfi_index *index, uint64_t number);
// Reads the FDE that covers `address`, if there is one. Without a table, it goes through all of `fde`'s section.
bool cfi_index_find(const struct cfi_index *index, uint64_t address, struct cfi_fde *fde);
