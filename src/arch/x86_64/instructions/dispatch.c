// Works out how an indirect jump gets its destination from a table, by following its operands backwards.
#include <assert.h>

#include "arch/x86_64/instructions/operands.h"
#include "instructions/arch.h"

enum {
	MAX_DECODES = 96,
};

struct search {
	const struct decoder *decoder;
	const struct instruction *first;
	unsigned decodes_left;
};

// What a register holds: `sum.base`, plus a table's entry if `sum.width` is set.
struct value {
	bool known;
	struct dispatch sum;
};

static struct value value_in(struct search *search, const struct instruction *user, ZydisRegister reg);

static struct value constant(uint64_t number)
{
	return (struct value){.known = true, .sum.base = number};
}

static bool is_constant(struct value value)
{
	return value.known && !value.sum.width;
}

static struct value add(struct value left, struct value right)
{
	if (!left.known || !right.known || (left.sum.width && right.sum.width))
		return (struct value){0};
	struct value result = left.sum.width ? left : right;
	result.sum.base = left.sum.base + right.sum.base;
	return result;
}

static struct value address_of(struct search *search, const struct instruction *at, const ZydisDecodedOperand *memory)
{
	if (at->traits & TRAIT_RELATIVE)
		return constant(decoder_target(search->decoder, at));
	if (memory->mem.scale > 1)
		return (struct value){0};
	struct value base = value_in(search, at, memory->mem.base);
	struct value index = value_in(search, at, memory->mem.index);
	return add(add(base, index), constant((uint64_t)memory->mem.disp.value));
}

static struct value entry_at(struct search *search, const struct instruction *at, const ZydisDecodedOperand *memory)
{
	if (!memory->mem.index || memory->mem.segment == ZYDIS_REGISTER_FS || memory->size > 64)
		return (struct value){0};
	struct value start = value_in(search, at, memory->mem.base);
	// Unoptimised code scales the index itself, and may then swap the two.
	if (!is_constant(start) && memory->mem.scale == 1)
		start = value_in(search, at, memory->mem.index);
	// Or both are the index, to double it.
	if (memory->mem.base == memory->mem.index)
		start = constant(0);
	uint64_t table = start.sum.base + (uint64_t)memory->mem.disp.value;
	return (struct value){.known = is_constant(start),
			      .sum = {.table = table, .width = (uint8_t)(memory->size / 8)}};
}

static struct value value_of(struct search *search, const struct instruction *at, const ZydisDecodedOperand *operand)
{
	switch (operand->type) {
	case ZYDIS_OPERAND_TYPE_IMMEDIATE:
		return constant(operand->imm.value.u);
	case ZYDIS_OPERAND_TYPE_REGISTER:
		return value_in(search, at, operand->reg.value);
	case ZYDIS_OPERAND_TYPE_MEMORY:
		return entry_at(search, at, operand);
	default:
		return (struct value){0};
	}
}

static struct value value_written(struct search *search, const struct instruction *at, const struct operands *operands)
{
	const ZydisDecodedOperand *source = &operands->items[1];
	struct value value;
	switch (operands->info.mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_MOVZX:
		return value_of(search, at, source);
	case ZYDIS_MNEMONIC_MOVSX:
	case ZYDIS_MNEMONIC_MOVSXD:
	case ZYDIS_MNEMONIC_CWDE:
	case ZYDIS_MNEMONIC_CDQE:
		value = value_of(search, at, source);
		value.sum.is_signed |= source->size == 8 * value.sum.width;
		return value;
	case ZYDIS_MNEMONIC_LEA:
		return address_of(search, at, source);
	case ZYDIS_MNEMONIC_ADD:
		value = value_of(search, at, source);
		return add(value, value_of(search, at, &operands->items[0]));
	default:
		return (struct value){0};
	}
}

static struct value value_in(struct search *search, const struct instruction *user, ZydisRegister reg)
{
	if (!reg)
		return constant(0);
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
	for (const struct instruction *at = user; at > search->first && search->decodes_left;) {
		struct operands operands;
		search->decodes_left--;
		instruction_operands(--at, search->decoder->bytes, &operands);
		if (operands_write(&operands, whole))
			return value_written(search, at, &operands);
	}
	return (struct value){0};
}

bool dispatch_find(const struct decoder *decoder, const struct instruction *first, const struct instruction *jump,
		   struct dispatch *dispatch)
{
	struct search search = {.decoder = decoder, .first = first, .decodes_left = MAX_DECODES};
	struct operands operands;
	instruction_operands(jump, decoder->bytes, &operands);
	struct value destination = value_of(&search, jump, &operands.items[0]);
	*dispatch = destination.sum;
	return destination.known && destination.sum.width;
}

uint64_t dispatch_next(const struct dispatch *dispatch, struct cursor *entries)
{
	assert(dispatch->width >= 1 && dispatch->width <= sizeof(uint64_t));
	unsigned unused_bits = 64 - 8U * dispatch->width;
	uint64_t entry = cursor_unsigned(entries, dispatch->width);
	if (dispatch->is_signed)
		entry = (uint64_t)((int64_t)(entry << unused_bits) >> unused_bits);
	return dispatch->base + entry;
}
