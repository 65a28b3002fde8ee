// This process's own memory, as the reader of unwind entries wants it.
#pragma once

#include "arch/machine.h"
#include "unwind/cfi_entries.h"

// The loader and JITs say where tables begin, but not where they end.
static inline struct cfi_section memory_from(uint64_t address)
{
	return (struct cfi_section){.bytes = (const uint8_t *)address, .size = INT64_MAX - address, .address = address};
}

// An FDE may be handed over alone, with its CIE anywhere before it.
static inline struct cfi_section memory_whole(void)
{
	return memory_from(MACHINE_PAGE_SIZE);
}

static inline uint64_t memory_word(uint64_t address)
{
	uint64_t word;
	__builtin_memcpy(&word, (const void *)address, sizeof(word));
	return word;
}

static inline uint64_t memory_follow(struct cfi_pointer pointer)
{
	return pointer.indirect ? memory_word(pointer.address) : pointer.address;
}
