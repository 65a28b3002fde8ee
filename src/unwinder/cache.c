#include "unwinder/cache.h"

_Static_assert(sizeof(union compiled_row) == ROW_WORDS * sizeof(uint64_t), "a row is copied by words");
_Static_assert(ARRAY_SIZE(ROW_REGISTERS) <= sizeof((union compiled_row){0}.slots), "each register has a slot");

versioned_word cache_rows[(1 << CACHE_BITS) + CACHE_WAYS][ROW_WORDS]
	__attribute__((aligned(sizeof(union compiled_row))));

static bool compile_slots(const struct cfi_row *rules, union compiled_row *row)
{
	uint64_t restored = 0;
	for (size_t i = 0; i < ARRAY_SIZE(ROW_REGISTERS); i++) {
		struct cfi_rule rule = rules->registers[ROW_REGISTERS[i]];
		int64_t words = -(int64_t)rule.offset / (int64_t)sizeof(uint64_t);
		if (rule.kind != CFI_AT_OFFSET || rule.offset % (int)sizeof(uint64_t) || words < 1 || words > UINT8_MAX)
			continue;
		row->slots[i] = (uint8_t)words;
		restored |= UINT64_C(1) << ROW_REGISTERS[i];
	}
	for (unsigned number = 0; number < MACHINE_DWARF_REGISTERS; number++) {
		uint8_t kind = rules->registers[number].kind;
		bool needs_nothing = kind == CFI_UNDEFINED || (kind == CFI_SAME && number != MACHINE_DWARF_PC);
		if (!needs_nothing && !(restored >> number & 1))
			return false;
	}
	return true;
}

static bool compile(uint64_t address, const struct finding *finding, const struct cfi_row *rules,
		    union compiled_row *row)
{
	const struct cfi_fde *fde = &finding->fde;
	*row = (union compiled_row){
		.address = address,
		.personality = fde->cie.personality.address,
		.lsda = fde->lsda.address ? (int32_t)(fde->lsda.address - address) : 0,
		.function = (uint32_t)(address - fde->address),
		.cfa_offset = (int32_t)rules->cfa_offset,
		.arguments_size = (uint16_t)rules->arguments_size,
		.cfa_register = (uint8_t)rules->cfa.source_register,
		.flags = (cfi_row_is_outermost(&fde->cie, rules) ? ROW_IS_OUTERMOST : 0) |
			 (fde->cie.personality.indirect ? ROW_PERSONALITY_IS_INDIRECT : 0),
		.receipt = finding->receipt,
	};
	bool fits = (row->lsda ? address + (uint64_t)row->lsda : 0) == fde->lsda.address &&
		    address - row->function == fde->address && row->cfa_offset == rules->cfa_offset &&
		    row->arguments_size == rules->arguments_size;
	bool is_ordinary = rules->cfa.kind == CFI_IN_REGISTER && rules->cfa.source_register < MACHINE_DWARF_REGISTERS &&
			   fde->cie.return_register == MACHINE_DWARF_PC && !fde->cie.is_signal_frame &&
			   !fde->lsda.indirect && !finding->memory.text_base && !finding->memory.data_base;
	return fits && is_ordinary && finding->receipt.origin != ORIGIN_UNSURE && compile_slots(rules, row);
}

// The address's own place, else a free one, else one that differs each time.
static versioned_word *choose_place(uint64_t address)
{
	size_t home = cache_home(address);
	uint64_t changes = 0;
	for (size_t at = home; at < home + CACHE_WAYS; at++) {
		uint64_t found = atomic_load_explicit(&cache_rows[at][1], memory_order_relaxed);
		if (!found || found == address)
			return cache_rows[at];
		changes += atomic_load_explicit(&cache_rows[at][0], memory_order_relaxed) / 2;
	}
	return cache_rows[home + changes % CACHE_WAYS];
}

void cache_add(uint64_t address, const struct finding *finding, const struct cfi_row *rules)
{
	union compiled_row row;
	if (!compile(address, finding, rules, &row))
		return;
	versioned_word *place = choose_place(address);
	versioned_write(place, atomic_load_explicit(&place[0], memory_order_relaxed), row.words, ROW_WORDS);
}
