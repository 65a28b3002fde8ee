#include "base/bitmap_runs.h"

// Each number is the distance to the next bit that differs from the one before it, plus one. A 0 ends them.
void bitmap_write_runs(const struct bitmap *bitmap, byte_vec *bytes)
{
	uint64_t last_edge = 0, carry = 0;
	for (uint64_t i = 0; i < bitmap_bytes(bitmap->size) / sizeof(uint64_t); i++) {
		uint64_t word = bitmap_word(bitmap, i);
		for (uint64_t edges = word ^ (word << 1 | carry); edges; edges &= edges - 1) {
			uint64_t edge = i * 64 + (unsigned)__builtin_ctzll(edges);
			bytes_uleb(bytes, edge - last_edge + 1);
			last_edge = edge;
		}
		carry = word >> 63;
	}
	bytes_uleb(bytes, 0);
}

void bitmap_read_runs(struct bitmap *bitmap, struct cursor *runs)
{
	uint64_t at = bitmap->start;
	bool are_members = false;
	for (uint64_t number = cursor_uleb(runs); number; number = cursor_uleb(runs)) {
		if (are_members)
			bitmap_fill(bitmap, at, at + number - 1, true);
		at += number - 1;
		are_members = !are_members;
	}
	if (are_members)
		bitmap_fill(bitmap, at, bitmap->start + bitmap->size, true);
}
