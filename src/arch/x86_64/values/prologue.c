// Follows values from a function's entry to the places in its frame where it first stores them.
#include "arch/x86_64/instructions/operands.h"
#include "arch/x86_64/layout/assembler.h"
#include "features/values/convention_arch.h"
#include "instructions/read.h"

enum {
	MAX_INSTRUCTIONS = 512,
	GENERAL_REGISTERS = 16,
	VECTOR_REGISTERS = 16,
	WORD_SIZE = 8,
	// Addresses count from the return address's end, until the stack pointer moves by an unknown amount.
	FRAME_OF_CALLER = 0,
};

struct address {
	uint32_t frame;
	int64_t offset;
};

struct value {
	enum {
		IS_UNKNOWN,
		IS_ARRIVAL,
		IS_ADDRESS,
	} kind;
	struct location arrival;
	uint8_t size;    // of an arrival: so many of its low bytes are intact
	bool is_masked;  // only its lowest bit is
	bool was_loaded; // from memory
	struct address address;
};

struct store {
	struct address address;
	uint8_t size;
	struct value value;
};

struct prologue {
	struct value registers[DWARF_XMM0 + VECTOR_REGISTERS]; // by their numbers in DWARF
	VEC(struct store) stores;
	struct value stack_limit; // what the stack pointer was last compared with
	uint32_t frame_count;
	bool has_stored_arrival;
};

static struct value address_value(struct address address)
{
	return (struct value){.kind = IS_ADDRESS, .address = address};
}

static struct value arrival_value(struct location arrival)
{
	return (struct value){.kind = IS_ARRIVAL, .arrival = arrival, .size = WORD_SIZE};
}

// NULL for a register that is not followed.
static struct value *value_in(struct prologue *prologue, ZydisRegister part)
{
	// In DWARF's order.
	static const ZydisRegister general[GENERAL_REGISTERS] = {
		ZYDIS_REGISTER_RAX, ZYDIS_REGISTER_RDX, ZYDIS_REGISTER_RCX, ZYDIS_REGISTER_RBX,
		ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RBP, ZYDIS_REGISTER_RSP,
		ZYDIS_REGISTER_R8,  ZYDIS_REGISTER_R9,  ZYDIS_REGISTER_R10, ZYDIS_REGISTER_R11,
		ZYDIS_REGISTER_R12, ZYDIS_REGISTER_R13, ZYDIS_REGISTER_R14, ZYDIS_REGISTER_R15};
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
	if (whole >= ZYDIS_REGISTER_ZMM0 && whole < ZYDIS_REGISTER_ZMM0 + VECTOR_REGISTERS)
		return &prologue->registers[DWARF_XMM0 + whole - ZYDIS_REGISTER_ZMM0];
	for (size_t i = 0; i < GENERAL_REGISTERS; i++)
		if (general[i] == whole)
			return &prologue->registers[i];
	return NULL;
}

static bool is_high_byte(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value >= ZYDIS_REGISTER_AH &&
	       operand->reg.value <= ZYDIS_REGISTER_BH;
}

static struct value address_of(struct prologue *prologue, const ZydisDecodedOperand *operand)
{
	const struct value *base = value_in(prologue, operand->mem.base);
	if (!base || base->kind != IS_ADDRESS || operand->mem.index)
		return (struct value){IS_UNKNOWN};
	return address_value((struct address){base->address.frame, base->address.offset + operand->mem.disp.value});
}

static bool covers(const struct store *store, struct address address)
{
	return store->address.frame == address.frame && address.offset >= store->address.offset &&
	       address.offset < store->address.offset + store->size;
}

static struct value stored_value(const struct store *store, struct address address)
{
	return store->address.offset == address.offset ? store->value : (struct value){IS_UNKNOWN};
}

// What was there before the function stored anything.
static struct value original_value(struct address address)
{
	if (address.frame != FRAME_OF_CALLER || address.offset < 0 || address.offset > INT16_MAX)
		return (struct value){IS_UNKNOWN};
	return arrival_value((struct location){LOCATION_STACK, address.offset});
}

static struct value latest_value(const struct prologue *prologue, struct address address)
{
	for (size_t i = prologue->stores.count; i-- > 0;)
		if (covers(&prologue->stores.items[i], address))
			return stored_value(&prologue->stores.items[i], address);
	return original_value(address);
}

static struct value narrowed(struct value value, const ZydisDecodedOperand *operand)
{
	unsigned size = operand->size / 8;
	if (is_high_byte(operand) || (value.kind == IS_ADDRESS && size != WORD_SIZE))
		return (struct value){IS_UNKNOWN};
	value.size = (uint8_t)MIN(value.size, size);
	return value;
}

static struct value read_operand(struct prologue *prologue, const ZydisDecodedOperand *operand)
{
	struct value value = {IS_UNKNOWN};
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && value_in(prologue, operand->reg.value))
		value = *value_in(prologue, operand->reg.value);
	if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && address_of(prologue, operand).kind)
		value = latest_value(prologue, address_of(prologue, operand).address);
	value.was_loaded |= operand->type == ZYDIS_OPERAND_TYPE_MEMORY;
	return narrowed(value, operand);
}

static void write_operand(struct prologue *prologue, const ZydisDecodedOperand *operand, struct value value)
{
	value = narrowed(value, operand);
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && value_in(prologue, operand->reg.value))
		*value_in(prologue, operand->reg.value) = value;
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || !address_of(prologue, operand).kind)
		return;
	struct address address = address_of(prologue, operand).address;
	VEC_PUSH(&prologue->stores, (struct store){address, (uint8_t)(operand->size / 8), value});
	prologue->has_stored_arrival |= value.kind == IS_ARRIVAL;
}

static void begin_frame(struct prologue *prologue)
{
	prologue->registers[MACHINE_DWARF_SP] = address_value((struct address){++prologue->frame_count});
}

// Whether the first operand becomes the second, in its low bytes at least.
static bool is_copy(const ZydisDecodedInstruction *info)
{
	static const ZydisMnemonic copies[] = {ZYDIS_MNEMONIC_MOV,    ZYDIS_MNEMONIC_MOVZX,  ZYDIS_MNEMONIC_MOVSX,
					       ZYDIS_MNEMONIC_MOVSXD, ZYDIS_MNEMONIC_MOVSS,  ZYDIS_MNEMONIC_MOVSD,
					       ZYDIS_MNEMONIC_MOVD,   ZYDIS_MNEMONIC_MOVQ,   ZYDIS_MNEMONIC_MOVAPS,
					       ZYDIS_MNEMONIC_MOVAPD, ZYDIS_MNEMONIC_VMOVSS, ZYDIS_MNEMONIC_VMOVSD,
					       ZYDIS_MNEMONIC_VMOVD,  ZYDIS_MNEMONIC_VMOVQ,  ZYDIS_MNEMONIC_VMOVAPS};
	for (size_t i = 0; i < ARRAY_SIZE(copies); i++)
		if (info->mnemonic == copies[i])
			return info->operand_count_visible == 2;
	return false;
}

// What the instruction leaves in its first operand.
static struct value outcome(struct prologue *prologue, const struct operands *operands)
{
	const ZydisDecodedOperand *source = &operands->items[1];
	ZydisMnemonic mnemonic = operands->info.mnemonic;
	if (is_copy(&operands->info))
		return read_operand(prologue, source);
	if (mnemonic == ZYDIS_MNEMONIC_LEA)
		return address_of(prologue, source);
	if (operands->info.operand_count_visible != 2 || source->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return (struct value){IS_UNKNOWN};
	struct value value = read_operand(prologue, &operands->items[0]);
	if (mnemonic == ZYDIS_MNEMONIC_AND && value.kind == IS_ARRIVAL && source->imm.value.s == 1)
		value.is_masked = true;
	else if (mnemonic == ZYDIS_MNEMONIC_SUB && value.kind == IS_ADDRESS)
		value.address.offset -= source->imm.value.s;
	else if (mnemonic == ZYDIS_MNEMONIC_ADD && value.kind == IS_ADDRESS)
		value.address.offset += source->imm.value.s;
	else
		value.kind = IS_UNKNOWN;
	return value;
}

static void follow_call(struct prologue *prologue)
{
	// rbx, rbp, rsp and r12 to r15.
	enum {
		PRESERVED = 0xf0c8
	};
	for (size_t i = 0; i < ARRAY_SIZE(prologue->registers); i++)
		if (!((uint64_t)PRESERVED >> i & 1))
			prologue->registers[i].kind = IS_UNKNOWN;
}

// Returns false where the prologue is over. Homes are counted from the registers as they are by then.
static bool follow(struct prologue *prologue, const struct instruction *instruction, const struct operands *operands)
{
	struct value *stack_pointer = &prologue->registers[MACHINE_DWARF_SP];
	if (instruction_is_call(instruction)) {
		follow_call(prologue);
		return true;
	}
	// A large frame is made by a loop that touches each page, until the stack pointer has reached its limit.
	if (operands->info.mnemonic == ZYDIS_MNEMONIC_CMP && operand_register(operands->items) == ZYDIS_REGISTER_RSP)
		prologue->stack_limit = read_operand(prologue, &operands->items[1]);
	bool loops = operands->info.mnemonic == ZYDIS_MNEMONIC_JNZ && operands->items[0].imm.value.s < 0;
	if (loops && prologue->stack_limit.kind == IS_ADDRESS) {
		*stack_pointer = prologue->stack_limit;
		prologue->stack_limit.kind = IS_UNKNOWN;
		return true;
	}
	bool moves_stack = operands_write(operands, ZYDIS_REGISTER_RSP);
	if (instruction_branches(instruction) || !instruction_falls_through(instruction) ||
	    (moves_stack && prologue->has_stored_arrival))
		return false;
	if (operands->info.mnemonic == ZYDIS_MNEMONIC_PUSH) {
		stack_pointer->address.offset -= WORD_SIZE;
		return true;
	}
	struct value value = outcome(prologue, operands);
	for (size_t i = 0; i < operands->info.operand_count; i++)
		if (operands->items[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			write_operand(prologue, &operands->items[i], i ? (struct value){IS_UNKNOWN} : value);
	if (stack_pointer->kind != IS_ADDRESS)
		begin_frame(prologue);
	return true;
}

// Older Rust makes a large frame by calling a routine that touches each page and keeps every register, and then this.
static bool claims_probed_stack(struct cursor code)
{
	struct instruction instruction;
	struct operands operands;
	if (!instruction_decode_at(code.at, 0, cursor_left(&code), &instruction))
		return false;
	instruction_operands(&instruction, code.at, &operands);
	return operands.info.mnemonic == ZYDIS_MNEMONIC_SUB &&
	       operand_register(&operands.items[0]) == ZYDIS_REGISTER_RSP &&
	       operand_register(&operands.items[1]) == ZYDIS_REGISTER_RAX;
}

static void follow_function(struct prologue *prologue, const struct binary *binary, const struct function *function)
{
	for (size_t i = 0; i < ARRAY_SIZE(prologue->registers); i++)
		prologue->registers[i] = arrival_value((struct location){LOCATION_REGISTER, (int64_t)i});
	prologue->registers[MACHINE_DWARF_SP] =
		address_value((struct address){FRAME_OF_CALLER, -MACHINE_CALL_FRAME_SIZE});
	struct cursor code = binary_at(binary, function->address);
	code = cursor_slice(&code, MIN(function->size, cursor_left(&code)));
	for (unsigned i = 0; i < MAX_INSTRUCTIONS && cursor_left(&code); i++) {
		struct instruction instruction;
		struct operands operands;
		if (!instruction_decode_at(code.at, 0, cursor_left(&code), &instruction))
			return;
		instruction_operands(&instruction, cursor_take(&code, instruction.length), &operands);
		if (instruction_is_call(&instruction) && claims_probed_stack(code))
			continue;
		if (!follow(prologue, &instruction, &operands))
			return;
	}
}

static struct value address_of_home(const struct prologue *prologue, struct home home)
{
	struct value base = {IS_UNKNOWN};
	if (home.kind == HOME_BY_CALLER)
		base = address_value((struct address){FRAME_OF_CALLER});
	else if (home.kind == HOME_BY_REGISTER && home.reg < GENERAL_REGISTERS)
		base = prologue->registers[home.reg];
	base.address.offset += home.offset;
	return base;
}

// Any later store is the program's own assignment. So is the first, where the caller has passed the value in its
// home. But Microsoft's convention has homes in the caller's frame for what comes straight from a register.
static struct value first_value(const struct prologue *prologue, struct address address)
{
	struct value original = original_value(address);
	VEC_EACH(store, &prologue->stores) {
		if (!covers(store, address))
			continue;
		struct value stored = stored_value(store, address);
		bool is_from_register = stored.kind == IS_ARRIVAL && !stored.was_loaded;
		return original.kind && !is_from_register ? original : stored;
	}
	return original;
}

static struct location arrival_of(const struct prologue *prologue, const struct parameter *parameter, size_t index)
{
	const struct type *type = &parameter->type;
	struct value home = address_of_home(prologue, parameter->home);
	if (home.kind != IS_ADDRESS)
		return (struct location){LOCATION_NONE};
	home.address.offset += type->scalars[index].offset;
	struct value value = first_value(prologue, home.address);
	bool may_be_one_bit = type->shown == VALUE_BOOL || type->enumeration;
	bool is_whole = value.size >= type->scalars[index].size && (!value.is_masked || may_be_one_bit);
	bool is_plausible =
		value.arrival.kind == LOCATION_STACK || abi_is_argument_register(type, value.arrival.number);
	return value.kind == IS_ARRIVAL && is_whole && is_plausible ? value.arrival : (struct location){LOCATION_NONE};
}

void abi_find_arrivals(const struct binary *binary, const struct function *function, parameter_vec *parameters)
{
	struct prologue prologue = {0};
	follow_function(&prologue, binary, function);
	VEC_EACH(parameter, parameters) {
		// Whatever is shown and has two scalars needs both.
		bool is_pair = parameter->type.scalar_count > 1;
		if (parameter->type.shown && is_pair)
			parameter->arrivals[1] = arrival_of(&prologue, parameter, 1);
		if (parameter->type.shown && (!is_pair || parameter->arrivals[1].kind))
			parameter->arrivals[0] = arrival_of(&prologue, parameter, 0);
	}
	VEC_FREE(&prologue.stores);
}
