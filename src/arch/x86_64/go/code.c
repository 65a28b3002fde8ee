// Reads what only Go's machine code can tell: its switches of stack, its exchanges, and where its wrappers lead.
#include "arch/x86_64/instructions/operands.h"
#include "arch/x86_64/layout/assembler.h"
#include "features/go/code_arch.h"
#include "instructions/read.h"

enum {
	LOOK_BACK = 24, // instructions
	REGISTER_COUNT = 16,
};

static const uint8_t INTEGER_REGISTERS[] = {0, 3, 2, 5, 4, 8, 9, 10, 11};

const struct go_registers GO_REGISTERS = {
	.integers = INTEGER_REGISTERS,
	.integer_count = ARRAY_SIZE(INTEGER_REGISTERS),
	.first_vector = DWARF_XMM0,
	.vector_count = 15,
};

static uint8_t dwarf_number(ZydisRegister reg)
{
	static const uint8_t numbers[REGISTER_COUNT] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
	return numbers[(reg - ZYDIS_REGISTER_RAX) % REGISTER_COUNT];
}

static bool is_general(ZydisRegister reg)
{
	return reg >= ZYDIS_REGISTER_RAX && reg <= ZYDIS_REGISTER_R15;
}

static bool is_plain_memory(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.segment != ZYDIS_REGISTER_FS &&
	       is_general(operand->mem.base) && !operand->mem.index;
}

static bool sets_task(const struct operands *operands)
{
	return operands->info.mnemonic == ZYDIS_MNEMONIC_MOV && operands->items[0].type == ZYDIS_OPERAND_TYPE_MEMORY &&
	       operands->items[0].mem.segment == ZYDIS_REGISTER_FS && is_general(operand_register(&operands->items[1]));
}

static void find_new_task(const struct code *code, const uint8_t *bytes, const struct instruction *load,
			  struct go_switch *found)
{
	uint32_t written = 0;
	for (const struct instruction *at = load - 1;
	     at >= code->instructions && load - at <= LOOK_BACK && at->kind <= KIND_PADDING; at--) {
		struct operands operands;
		instruction_operands(at, bytes, &operands);
		if (sets_task(&operands)) {
			found->new_task = capture_register(dwarf_number(operand_register(&operands.items[1])));
			found->changes_task = true;
			found->has_task = !(written >> found->new_task.reg & 1);
			return;
		}
		for (ZydisRegister reg = ZYDIS_REGISTER_RAX; reg <= ZYDIS_REGISTER_R15; reg++)
			written |= (uint32_t)operands_write(&operands, reg) << dwarf_number(reg);
	}
}

size_t go_code_switches(const struct binary *binary, uint32_t function, const struct code *code,
			struct go_switch *switches, size_t capacity)
{
	const uint8_t *bytes = binary_at(binary, binary->functions.items[function].address).at;
	size_t count = 0;
	for (const struct instruction *at = code->instructions; at < code->instructions + code->instruction_count;
	     at++) {
		if (!(at->traits & TRAIT_SP_LOAD))
			continue;
		count++;
		if (count > capacity)
			continue;
		struct operands operands;
		instruction_operands(at, bytes, &operands);
		const ZydisDecodedOperand *source = &operands.items[1];
		struct go_switch *found = &switches[count - 1];
		*found = (struct go_switch){.offset = at->offset};
		if (is_general(operand_register(source)))
			found->new_sp = capture_register(dwarf_number(operand_register(source)));
		else if (is_plain_memory(source))
			found->new_sp = capture_load(capture_register(dwarf_number(source->mem.base)),
						     (uint32_t)source->mem.disp.value);
		else
			return 0;
		find_new_task(code, bytes, at, found);
	}
	return count;
}

void go_code_exchanges(const struct binary *binary, uint32_t function, const struct code *code,
		       go_exchange_vec *exchanges)
{
	const uint8_t *bytes = binary_at(binary, binary->functions.items[function].address).at;
	for (uint32_t i = 0; i < code->instruction_count; i++) {
		struct operands operands;
		instruction_operands(&code->instructions[i], bytes, &operands);
		const ZydisDecodedOperand *word = &operands.items[0];
		if (operands.info.mnemonic != ZYDIS_MNEMONIC_CMPXCHG || operands.info.operand_width != 32 ||
		    !is_plain_memory(word))
			continue;
		struct go_exchange exchange = {
			.offset = code->instructions[i].offset,
			.base = capture_register(dwarf_number(word->mem.base)),
			.expected = capture_register(DWARF_RAX),
			.desired = capture_register(dwarf_number(operand_register(&operands.items[1]))),
			.displacement = (int32_t)word->mem.disp.value,
		};
		VEC_PUSH(exchanges, exchange);
	}
}

// In a library the offset comes from the loader, and a linker may have turned that load into a constant.
static bool find_offset(const struct binary *binary, uint64_t address, const struct code *code,
			const struct instruction *store, ZydisRegister base, struct go_tables *tables)
{
	const uint8_t *bytes = binary_at(binary, address).at;
	for (const struct instruction *at = store - 1; at >= code->instructions; at--) {
		struct operands operands;
		instruction_operands(at, bytes, &operands);
		if (!operands_write(&operands, base))
			continue;
		if (at->traits & TRAIT_RELATIVE)
			tables->offset_slot = instruction_target(at, bytes, address);
		else if (operands.items[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
			tables->thread_offset += operands.items[1].imm.value.s;
		else
			return false;
		return operands.info.mnemonic == ZYDIS_MNEMONIC_MOV;
	}
	return false;
}

bool go_code_task_place(const struct binary *binary, uint32_t function, const struct code *code,
			struct go_tables *tables)
{
	uint64_t address = binary->functions.items[function].address;
	for (const struct instruction *at = code->instructions; at < code->instructions + code->instruction_count;
	     at++) {
		struct operands operands;
		instruction_operands(at, binary_at(binary, address).at, &operands);
		if (!sets_task(&operands))
			continue;
		ZydisRegister base = operands.items[0].mem.base;
		tables->thread_offset = operands.items[0].mem.disp.value;
		return !base || find_offset(binary, address, code, at, base, tables);
	}
	return false;
}

// How each register's value was loaded from the closure. A `wrapper` of 0 means that it was not.
static void track_closure(const struct operands *operands, struct go_indirect_start paths[REGISTER_COUNT])
{
	const ZydisDecodedOperand *source = &operands->items[1];
	struct go_indirect_start path = {0};
	if (operands->info.mnemonic == ZYDIS_MNEMONIC_MOV && is_general(operand_register(source))) {
		path = paths[dwarf_number(operand_register(source))];
	} else if (operands->info.mnemonic == ZYDIS_MNEMONIC_MOV && is_plain_memory(source) &&
		   paths[dwarf_number(source->mem.base)].count < ARRAY_SIZE(path.offsets)) {
		path = paths[dwarf_number(source->mem.base)];
		path.offsets[path.count++] = (int32_t)source->mem.disp.value;
	}
	for (ZydisRegister reg = ZYDIS_REGISTER_RAX; reg <= ZYDIS_REGISTER_R15; reg++)
		if (operands_write(operands, reg))
			paths[dwarf_number(reg)] =
				operands->info.operand_width == 64 ? path : (struct go_indirect_start){0};
}

uint64_t go_code_callee(const struct binary *binary, uint32_t index, struct go_indirect_start *indirect)
{
	const struct function *function = &binary->functions.items[index];
	const uint8_t *bytes = binary_at(binary, function->address).at;
	struct go_indirect_start paths[REGISTER_COUNT] = {0};
	paths[dwarf_number(ZYDIS_REGISTER_RDX)].wrapper = function->address;
	*indirect = (struct go_indirect_start){0};
	struct instruction at;
	for (uint32_t offset = 0; instruction_decode_at(bytes, offset, function->size, &at); offset += at.length) {
		if (at.kind == KIND_CALL) {
			uint64_t target = instruction_target(&at, bytes, function->address);
			uint32_t callee = binary_function_at(binary, target);
			// A call into the middle of a function copies large arguments.
			if (callee != NO_INDEX && binary->functions.items[callee].address == target)
				return target;
			continue;
		}
		struct operands operands;
		instruction_operands(&at, bytes, &operands);
		ZydisRegister callee = operand_register(&operands.items[0]);
		if (at.kind == KIND_CALL_INDIRECT && is_general(callee) && paths[dwarf_number(callee)].wrapper)
			*indirect = paths[dwarf_number(callee)];
		if (at.kind == KIND_CALL_INDIRECT || !instruction_falls_through(&at))
			break;
		track_closure(&operands, paths);
	}
	return 0;
}
