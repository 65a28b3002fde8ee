// Compiled rows, by address. One fills a cache line, and has all that a step needs in an ordinary frame.
#pragma once

#include "unwind/cfi_rows.h"
#include "unwinder/search.h"
#include "unwinder/versioned.h"

enum {
	CACHE_BITS = 15,
	CACHE_WAYS = 8, // the consecutive places that a row may have
	ROW_WORDS = 8,
};

// Those that a row can restore.
static const uint8_t ROW_REGISTERS[] = {MACHINE_PRESERVED_REGISTERS, MACHINE_DWARF_PC};

enum row_flag {
	ROW_IS_OUTERMOST = 1,
	ROW_PERSONALITY_IS_INDIRECT = 2,
};

union compiled_row {
	struct {
		uint64_t version;
		uint64_t address;
		uint64_t personality; // or 0
		int32_t lsda;         // from the address, or 0 for none
		uint32_t function;    // back from the address to its start
		int32_t cfa_offset;
		uint16_t arguments_size;
		uint8_t cfa_register, flags;
		uint8_t slots[sizeof(uint64_t)]; // of ROW_REGISTERS: words below the CFA, or 0 if unchanged
		struct receipt receipt;
	};
	uint64_t words[ROW_WORDS];
};

extern versioned_word cache_rows[(1 << CACHE_BITS) + CACHE_WAYS][ROW_WORDS] __attribute__((visibility("hidden")));

static inline size_t cache_home(uint64_t address)
{
	return address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - CACHE_BITS);
}

// The row's receipt has yet to be confirmed.
ALWAYS_INLINE bool cache_find(uint64_t address, union compiled_row *row)
{
	for (size_t at = cache_home(address), end = at + CACHE_WAYS; at < end; at++) {
		uint64_t found = atomic_load_explicit(&cache_rows[at][1], memory_order_relaxed);
		if (!found)
			break;
		if (LIKELY(found == address))
			return versioned_read(cache_rows[at], row->words, ROW_WORDS) && row->address == address;
	}
	return false;
}

// Does nothing with a row that needs more than a compiled one can say.
void cache_add(uint64_t address, const struct finding *finding, const struct cfi_row *rules);
