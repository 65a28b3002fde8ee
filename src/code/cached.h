// Keeps a large file's symbols, unwind entries and functions from one recording to the next.
#pragma once

#include "code/binary.h"

static inline bool cached_is_large(const struct binary *binary)
{
	return binary->code_end - binary->code_start >= WORTHWHILE_SIZE;
}

// In place of symbols_load(), eh_frame_load(), relocations_find_pointers() and what is made of them. Returns false if
// there is no entry.
bool cached_load(struct binary *binary);
void cached_save(const struct binary *binary);
