// Jump tables of offsets. Tables of whole addresses need nothing here: those are the binary's code pointers.
//
// Instead of tracking which register reaches which jump, every address that the function computes is tried as a
// table, and read for as long as its entries make sense. Finding too many targets is harmless.
#include "arch/x86_64/instructions/operands.h"
#include "instructions/links.h"
#include "instructions/read.h"
#include "instructions/references.h"

enum {
	MAX_LABEL_BASES = 16,
	MAX_NARROW_ENTRIES = 1 << 16,
	LOOK_BACK = 12, // instructions
};

static bool is_case(const struct decoder *decoder, uint64_t target)
{
	const struct function *own = decoder->function;
	// An impossible case may point just past the end.
	if (target - own->address <= own->size)
		return target == own->address + own->size || decoder_find(decoder, target) != NO_INDEX;
	uint32_t index = binary_function_at(decoder->binary, target);
	if (index == NO_INDEX)
		return false;
	const struct function *other = &decoder->binary->functions.items[index];
	bool partner = function_may_be_cold_part_of(other, own) || function_may_be_cold_part_of(own, other);
	return other == own || other->fragment || own->fragment || partner;
}

static void read_table(struct decoder *decoder, uint64_t table, uint64_t limit, uint64_t base, size_t width)
{
	struct cursor entries = binary_at(decoder->binary, table);
	for (uint64_t at = table; at + width <= limit; at += width) {
		int64_t distance = width == 8 ? (int64_t)cursor_u64(&entries) : (int32_t)cursor_u32(&entries);
		uint64_t target = base + (uint64_t)distance;
		if (entries.failed || !is_case(decoder, target))
			return;
		decoder->has_table = true;
		links_add_case(decoder, target);
	}
}

// Go's hold whole addresses too, but its jumps are told from tail calls by them.
static void read_address_tables(struct decoder *decoder, const address_vec *taken)
{
	const struct function *function = decoder->function;
	VEC_EACH(table, taken) {
		for (uint64_t at = *table, target; decoder->code->has_indirect_jump && at % 8 == 0; at += 8) {
			target = binary_pointer_at(decoder->binary, at);
			if (target - function->address - 1 >= function->size - 1U)
				break;
			decoder->has_table = true;
			links_add_case(decoder, target);
		}
	}
}

// Code that subtracts labels stores offsets from one of them, and not from the table.
struct labels {
	uint64_t items[MAX_LABEL_BASES];
	size_t count;
};

static void add_labels(const struct decoder *decoder, const address_vec *sorted, struct labels *labels)
{
	VEC_EACH(address, sorted) {
		bool is_label = *address != decoder->function->address && decoder_find(decoder, *address) != NO_INDEX;
		bool is_new = !labels->count || labels->items[labels->count - 1] != *address;
		if (is_label && is_new && labels->count < MAX_LABEL_BASES)
			labels->items[labels->count++] = *address;
	}
}

// In a file at a fixed address, labels are immediates and tables are displacements.
static void read_absolute_tables(struct decoder *decoder, struct labels *labels)
{
	AUTO_VEC address_vec immediates = {0};
	AUTO_VEC address_vec displacements = {0};
	for (uint32_t i = 0; i < decoder->code->instruction_count; i++) {
		struct instruction instruction = decoder->code->instructions[i];
		struct instruction_extras extras;
		if (!instruction_decode(decoder->bytes + instruction.offset, instruction.length, &instruction, &extras))
			continue;
		uint64_t constants[] = {extras.immediate, extras.displacement};
		for (size_t part = 0; part < ARRAY_SIZE(constants); part++)
			if (constants[part] - decoder->function->address < decoder->function->size)
				VEC_PUSH(&immediates, constants[part]);
		if (extras.displacement && extras.displacement % 4 == 0)
			VEC_PUSH(&displacements, extras.displacement);
	}
	VEC_SORT(&immediates, compare_u64);
	add_labels(decoder, &immediates, labels);
	VEC_EACH(table, &displacements)
		for (size_t label = 0; label < labels->count && !binary_code_range(decoder->binary, *table); label++)
			read_table(decoder, *table, UINT64_MAX, labels->items[label], 4);
}

// Any bytes would pass for a table of small offsets, so these are read only where a jump is seen to use one.
static void read_narrow_tables(struct decoder *decoder)
{
	const struct instruction *first = decoder->code->instructions;
	for (const struct instruction *jump = first; jump < first + decoder->code->instruction_count; jump++) {
		struct dispatch dispatch;
		if (jump->kind != KIND_JUMP_INDIRECT || !dispatch_find(decoder, first, jump, &dispatch) ||
		    dispatch.width >= 4)
			continue;
		struct cursor entries = binary_at(decoder->binary, dispatch.table);
		for (size_t count = 1; count <= MAX_NARROW_ENTRIES; count++) {
			uint64_t target = dispatch_next(&dispatch, &entries);
			if (entries.failed || !is_case(decoder, target))
				break;
			decoder->has_table |= count > 1;
			links_add_case(decoder, target);
		}
	}
}

void tables_read(struct decoder *decoder)
{
	AUTO_VEC address_vec taken = {0};
	uint32_t index = (uint32_t)(decoder->function - decoder->binary->functions.items);
	code_addresses_taken(decoder->binary, index, decoder->code, &taken);
	if (decoder->function->language_record) {
		read_address_tables(decoder, &taken);
		return;
	}
	VEC_SORT(&taken, compare_u64);
	struct labels labels = {0};
	if (decoder->code->has_indirect_jump)
		add_labels(decoder, &taken, &labels);
	if (decoder->code->has_indirect_jump && decoder->binary->fixed_address)
		read_absolute_tables(decoder, &labels);
	if (labels.count)
		read_narrow_tables(decoder);
	for (size_t i = 0; i < taken.count; i++) {
		uint64_t table = taken.items[i], limit = i + 1 < taken.count ? taken.items[i + 1] : UINT64_MAX;
		bool is_code = binary_code_range(decoder->binary, table);
		if (table % 4 || (is_code && !decoder->code->has_indirect_jump))
			continue;
		read_table(decoder, table, limit, table, 4);
		// The large code model's.
		read_table(decoder, table, limit, table, 8);
		for (size_t label = 0; !is_code && label < labels.count; label++)
			read_table(decoder, table, limit, labels.items[label], 4);
	}
}

// Whether the jump's register was last written by arithmetic, as a table's offset plus its base is.
static bool target_is_computed(const struct decoder *decoder, const struct instruction *jump, ZydisRegister reg)
{
	for (const struct instruction *at = jump - 1; at >= decoder->code->instructions && jump - at <= LOOK_BACK;
	     at--) {
		if (!instruction_falls_through(at) || instruction_is_call(at))
			break;
		struct operands operands;
		instruction_operands(at, decoder->bytes, &operands);
		if (!operands_write(&operands, reg))
			continue;
		ZydisMnemonic mnemonic = operands.info.mnemonic;
		if (mnemonic == ZYDIS_MNEMONIC_LEA)
			return !(at->traits & TRAIT_RELATIVE);
		if (mnemonic != ZYDIS_MNEMONIC_MOV || !operand_register(&operands.items[1]))
			return mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB ||
			       mnemonic == ZYDIS_MNEMONIC_OR || mnemonic == ZYDIS_MNEMONIC_INC;
		reg = operand_register(&operands.items[1]);
	}
	return false;
}

// Returns whether it has any.
static bool add_absolute_cases(struct decoder *decoder, uint64_t table)
{
	struct cursor entries = binary_at(decoder->binary, table);
	for (bool any = false;; any = true) {
		uint64_t address = cursor_u64(&entries);
		if (!decoder_is_inside(decoder, address))
			return any;
		bitmap_add(&decoder->landmarks->cases, address);
	}
}

bool tables_keep_inside(struct decoder *decoder, const struct instruction *jump)
{
	struct operands operands;
	instruction_operands(jump, decoder->bytes, &operands);
	const ZydisDecodedOperand *target = &operands.items[0];
	if (target->type == ZYDIS_OPERAND_TYPE_REGISTER) {
		if (!target_is_computed(decoder, jump, operand_register(target)))
			return false;
		decoder->code->has_computed_jump |= !decoder->has_table;
		return decoder->has_table;
	}
	if (target->mem.scale != 8)
		return false;
	if (decoder->function->language_record)
		return decoder->has_table;
	return target->mem.base == ZYDIS_REGISTER_NONE && add_absolute_cases(decoder, (uint64_t)target->mem.disp.value);
}
