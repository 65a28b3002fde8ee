// rdgsbase and wrgsbase are f3, perhaps a REX prefix, 0f ae, and a byte that picks the operation and the register.
#include "protocol/arch.h"

enum {
	REPEAT_PREFIX = 0xf3,
	ESCAPE = 0x0f,
	OPCODE = 0xae,
	SHORTEST_LEAD = 2 // bytes before the opcode
};

static bool is_match_at(const uint8_t *code, size_t at)
{
	bool names_gs_base = (code[at + 1] & 0xe8) == 0xc8;
	if (code[at] != OPCODE || code[at - 1] != ESCAPE || !names_gs_base)
		return false;
	bool has_rex = at > SHORTEST_LEAD && (code[at - 2] & 0xf6) == 0x40;
	return code[at - (has_rex ? 3 : 2)] == REPEAT_PREFIX;
}

static bool word_has_opcode(const uint8_t *bytes)
{
	const uint64_t ones = UINT64_MAX / 0xff;
	uint64_t word;
	__builtin_memcpy(&word, bytes, sizeof(word));
	word ^= ones * OPCODE;
	return (word - ones) & ~word & ones << 7;
}

bool generated_uses_thread_register(const uint8_t *code, size_t size)
{
	for (size_t from = SHORTEST_LEAD; from + 1 < size; from += sizeof(uint64_t)) {
		if (size - from >= sizeof(uint64_t) && !word_has_opcode(code + from))
			continue;
		for (size_t at = from; at < from + sizeof(uint64_t) && at + 1 < size; at++)
			if (is_match_at(code, at))
				return true;
	}
	return false;
}
