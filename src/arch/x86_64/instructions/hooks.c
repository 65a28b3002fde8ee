// Finds the instructions that the agent must see in every module: certain system calls, and changes of stack.
//
// A change of stack is a return or indirect jump after the stack pointer was replaced. That one shape covers longjmp,
// the landing of an exception, swapcontext and hand-written coroutines, without knowing any of them by name.
#include "arch/x86_64/instructions/operands.h"
#include "arch/x86_64/instructions/split_stack.h"
#include "arch/x86_64/protocol/hooked_syscalls.h"
#include "code/eh_frame.h"
#include "instructions/arch.h"

enum {
	UNKNOWN_NUMBER = -1,
	LOOK_BACK = 24,
	MAX_SWITCH_LENGTH = 64
};

enum interest {
	INTEREST_NONE,
	INTEREST_UNKNOWN,
	INTEREST_HOOKED,
	INTEREST_VITAL
};

static enum interest interest_in(uint64_t number)
{
	static const uint16_t vital[] = {VITAL_SYSCALLS}, hooked[] = {HOOKED_SYSCALLS};
	for (size_t i = 0; i < ARRAY_SIZE(vital); i++)
		if (vital[i] == number)
			return INTEREST_VITAL;
	for (size_t i = 0; i < ARRAY_SIZE(hooked); i++)
		if (hooked[i] == number)
			return INTEREST_HOOKED;
	return INTEREST_NONE;
}

static int64_t number_in_write(const struct operands *write)
{
	if (write->info.mnemonic == ZYDIS_MNEMONIC_MOV && write->items[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return (uint32_t)write->items[1].imm.value.u;
	bool clears = write->info.mnemonic == ZYDIS_MNEMONIC_XOR &&
		      operand_register(&write->items[0]) == operand_register(&write->items[1]);
	return clears ? 0 : UNKNOWN_NUMBER;
}

static bool is_branch_target(const struct decoder *decoder, uint32_t from_offset, uint32_t to_offset)
{
	for (uint32_t i = 0; i < decoder->code->instruction_count; i++) {
		const struct instruction *instruction = &decoder->code->instructions[i];
		if (!instruction_branches(instruction))
			continue;
		uint64_t target = instruction_target(instruction, decoder->bytes, 0);
		if (target > from_offset && target <= to_offset)
			return true;
	}
	return false;
}

// Compilers load a loop's call number into a spare register long before.
static int64_t number_in_register(const struct decoder *decoder, const struct instruction *use, ZydisRegister reg)
{
	for (const struct instruction *at = use - 1; at >= decoder->code->instructions; at--) {
		struct operands operands;
		instruction_operands(at, decoder->bytes, &operands);
		if (operands_write(&operands, reg) && operands.info.mnemonic != ZYDIS_MNEMONIC_POP)
			return number_in_write(&operands);
	}
	return UNKNOWN_NUMBER;
}

// `*certain` is cleared if another path may bring another number.
static int64_t number_of_syscall(const struct decoder *decoder, const struct instruction *syscall, bool *certain)
{
	for (const struct instruction *at = syscall - 1; at >= decoder->code->instructions && syscall - at <= LOOK_BACK;
	     at--) {
		if (!instruction_falls_through(at) || instruction_is_call(at) || at->kind == KIND_SYSCALL)
			break;
		struct operands operands;
		instruction_operands(at, decoder->bytes, &operands);
		if (!operands_write(&operands, ZYDIS_REGISTER_RAX))
			continue;
		ZydisRegister source = operands.info.mnemonic == ZYDIS_MNEMONIC_MOV
					       ? operand_register(&operands.items[1])
					       : ZYDIS_REGISTER_NONE;
		*certain = !is_branch_target(decoder, at->offset, syscall->offset);
		return source ? number_in_register(decoder, at, source) : number_in_write(&operands);
	}
	return UNKNOWN_NUMBER;
}

static enum interest interest_in_syscall(const struct decoder *decoder, const struct instruction *syscall)
{
	bool certain = false;
	int64_t number = number_of_syscall(decoder, syscall, &certain);
	enum interest interest = number == UNKNOWN_NUMBER ? INTEREST_UNKNOWN : interest_in((uint64_t)number);
	return interest == INTEREST_NONE && !certain ? INTEREST_UNKNOWN : interest;
}

void code_syscalls(const struct binary *binary, uint32_t index, const struct code *code, syscall_site_vec *sites)
{
	const struct function *function = &binary->functions.items[index];
	struct code copy = *code;
	struct decoder decoder = {.binary = binary,
				  .function = function,
				  .bytes = binary_at(binary, function->address).at,
				  .code = &copy};
	for (uint32_t i = 0; i < code->instruction_count; i++) {
		const struct instruction *at = &code->instructions[i];
		bool may_run = !(at->traits & TRAIT_SPECULATIVE) || code->has_indirect_jump || function->uncharted;
		if (at->kind != KIND_SYSCALL || !may_run)
			continue;
		bool certain = false;
		int64_t number = number_of_syscall(&decoder, at, &certain);
		// One that makes threads or ends a signal handler does nothing else, and is best left as it is.
		certain |= number != UNKNOWN_NUMBER && interest_in((uint64_t)number) != INTEREST_NONE;
		VEC_PUSH(sites, (struct syscall_site){at->offset, certain ? (int)number : -1});
	}
}

// As syscall() does, in its first argument.
static bool takes_number_from_caller(const struct decoder *decoder, const struct instruction *syscall)
{
	const struct instruction *first = decoder->code->instructions;
	for (const struct instruction *at = syscall; at > first && syscall - at < LOOK_BACK;) {
		struct operands operands;
		instruction_operands(--at, decoder->bytes, &operands);
		if (operands_write(&operands, ZYDIS_REGISTER_RAX))
			return operand_register(&operands.items[1]) == ZYDIS_REGISTER_RDI;
	}
	return false;
}

// A signal return without an unwind entry is recognised by its bytes, so those must stay. Go's is not.
static bool is_bare_restorer(const struct decoder *decoder, const struct instruction *syscall)
{
	// Of `mov $number, %rax`.
	enum {
		MOV_SIZE = 7,
		NUMBER_OFFSET = 3,
	};
	const struct function *function = decoder->function;
	if (function->frame != NO_INDEX || function->language_record || syscall == decoder->code->instructions)
		return false;
	const struct instruction *mov = syscall - 1;
	return mov->length == MOV_SIZE && decoder->bytes[mov->offset + NUMBER_OFFSET] == __NR_rt_sigreturn;
}

static void hook_syscall(struct decoder *decoder, struct instruction *syscall)
{
	enum interest interest = interest_in_syscall(decoder, syscall);
	bool bare_restorer = interest == INTEREST_HOOKED && is_bare_restorer(decoder, syscall);
	// Uncharted code is hooked as a whole, so one needless site that has no room would cost it the others.
	bool needless = interest == INTEREST_UNKNOWN && decoder->function->uncharted &&
			(decoder->code->irregular || !takes_number_from_caller(decoder, syscall));
	if (interest == INTEREST_NONE || bare_restorer || needless)
		return;
	syscall->traits |= TRAIT_HOOK | (interest == INTEREST_VITAL ? TRAIT_STRONG : 0);
	decoder->code->has_hooks = true;
	decoder->code->has_vital_hooks |= interest == INTEREST_VITAL;
}

enum saved_sp {
	SP_NOT_SAVED,
	SP_IN_REGISTER,
	SP_IN_MEMORY
};

// Looks at the straight code that leads to the load of the stack pointer.
static enum saved_sp find_saved_sp(const struct decoder *decoder, const struct instruction *load)
{
	enum saved_sp saved = SP_NOT_SAVED;
	ZydisRegister stored = ZYDIS_REGISTER_NONE; // by the instruction after `at`
	for (const struct instruction *at = load;
	     at >= decoder->code->instructions && load - at <= MAX_SWITCH_LENGTH && !instruction_is_call(at); at--) {
		struct operands operands;
		instruction_operands(at, decoder->bytes, &operands);
		ZydisMnemonic mnemonic = operands.info.mnemonic;
		ZydisRegister to = operand_register(&operands.items[0]);
		ZydisRegister from = operand_register(&operands.items[1]);
		bool copies = mnemonic == ZYDIS_MNEMONIC_MOV && from == ZYDIS_REGISTER_RSP;
		bool derives = mnemonic == ZYDIS_MNEMONIC_LEA && operands.items[1].mem.base == ZYDIS_REGISTER_RSP;
		if ((copies && !to) || ((copies || derives) && to == stored) ||
		    (mnemonic == ZYDIS_MNEMONIC_XCHG && at == load))
			return SP_IN_MEMORY;
		if (copies && to != ZYDIS_REGISTER_RBP)
			saved = SP_IN_REGISTER;
		stored = mnemonic == ZYDIS_MNEMONIC_MOV && !to ? from : ZYDIS_REGISTER_NONE;
	}
	return saved;
}

// Whether the register was last set to the frame's address plus a distance known only at run time. That is how
// __builtin_eh_return finds the frame that catches. A call on the way is to a debugger's hook, which changes nothing.
static bool points_into_outer_frame(const struct decoder *decoder, const struct instruction *load, ZydisRegister reg)
{
	const struct instruction *first = decoder->code->instructions;
	for (const struct instruction *at = load; at-- > first && load - at <= MAX_SWITCH_LENGTH;) {
		struct operands operands;
		instruction_operands(at, decoder->bytes, &operands);
		ZydisMnemonic mnemonic = operands.info.mnemonic;
		const ZydisDecodedOperand *source = &operands.items[1];
		if (instruction_is_call(at) || !operands_write(&operands, reg))
			continue;
		if (mnemonic == ZYDIS_MNEMONIC_ADD && source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
			continue;
		if (mnemonic == ZYDIS_MNEMONIC_ADD)
			return operand_register(source) == ZYDIS_REGISTER_RBP;
		if (mnemonic != ZYDIS_MNEMONIC_LEA || !source->mem.base || !source->mem.index)
			return false;
		return source->mem.base == ZYDIS_REGISTER_RBP || source->mem.index == ZYDIS_REGISTER_RBP;
	}
	return false;
}

static void hook_switch(struct decoder *decoder, struct instruction *load, struct instruction *leave)
{
	struct operands operands;
	instruction_operands(load, decoder->bytes, &operands);
	const ZydisDecodedOperand *source = &operands.items[1];
	enum saved_sp saved = find_saved_sp(decoder, load);
	bool in_own_frame = source->type == ZYDIS_OPERAND_TYPE_MEMORY &&
			    (source->mem.base == ZYDIS_REGISTER_RSP || source->mem.base == ZYDIS_REGISTER_RBP);
	bool from_register = source->type == ZYDIS_OPERAND_TYPE_REGISTER;
	uint64_t start = decoder->function->address;
	bool tracked = eh_frame_shape(decoder->binary, decoder->function, start + load->offset) == FRAME_BUILT &&
		       eh_frame_shape(decoder->binary, decoder->function, start + leave->offset) == FRAME_EMPTY;
	// A function that realigned its stack takes the old pointer back before it leaves.
	bool takes_back = from_register && saved != SP_IN_MEMORY && (leave->kind == KIND_RETURN || tracked);
	bool lands = takes_back && leave->kind == KIND_RETURN &&
		     points_into_outer_frame(decoder, load, operand_register(source));
	if (in_own_frame || (takes_back && !lands))
		return;
	if (lands)
		leave->traits |= TRAIT_MAY_LEAVE;
	load->traits |= TRAIT_HOOK;
	leave->traits |= TRAIT_HOOK | (saved ? TRAIT_STRONG : 0);
	decoder->code->has_hooks = true;
}

static void follow_load(struct decoder *decoder, struct instruction *load, uint32_t index, unsigned *budget)
{
	for (; index < decoder->code->instruction_count && *budget; index++) {
		struct instruction *at = &decoder->code->instructions[index];
		--*budget;
		if (instruction_is_call(at) || (at->traits & (TRAIT_SP_LOAD | TRAIT_SP_RESTORE)))
			return;
		if (at->kind == KIND_RETURN || at->kind == KIND_JUMP_INDIRECT)
			hook_switch(decoder, load, at);
		uint32_t target =
			instruction_branches(at) ? decoder_find(decoder, decoder_target(decoder, at)) : NO_INDEX;
		if (target != NO_INDEX && target > index)
			follow_load(decoder, load, target, budget);
		if (!instruction_falls_through(at))
			return;
		// setcontext ends its unwind entry halfway. The switch is then taken as done just after the load.
		if (instruction_end(at) == decoder->function->reach && load[1].kind == KIND_PLAIN)
			hook_switch(decoder, load, load + 1);
	}
}

void hooks_find(struct decoder *decoder)
{
	for (uint32_t i = 0; i < decoder->code->instruction_count; i++) {
		struct instruction *instruction = &decoder->code->instructions[i];
		unsigned budget = 4 * MAX_SWITCH_LENGTH;
		bool may_switch = (instruction->traits & (TRAIT_SP_LOAD | TRAIT_HOOK)) == TRAIT_SP_LOAD &&
				  !decoder->function->uncharted && !decoder->function->language_record;
		if (instruction->kind == KIND_SYSCALL)
			hook_syscall(decoder, instruction);
		else if (may_switch && !split_stack_hook_switches(decoder, i))
			follow_load(decoder, instruction, i + 1, &budget);
	}
}

static enum hook_guess guess_from(enum interest interest)
{
	if (interest == INTEREST_NONE)
		return GUESS_NO_HOOK;
	return interest == INTEREST_VITAL ? GUESS_VITAL_HOOK : GUESS_HOOK;
}

enum hook_guess code_guess_hook(const struct binary *binary, uint64_t address)
{
	enum {
		WINDOW = 48,
		SYSCALL_OPCODE = 0x0f,
		SYSCALL_SECOND_BYTE = 0x05,
		MOV_EAX = 0xb8,
		MOV_AL = 0xb0
	};
	struct cursor before = binary_at(binary, address - WINDOW);
	const uint8_t *bytes = cursor_take(&before, WINDOW + 2);
	if (!bytes || bytes[WINDOW] != SYSCALL_OPCODE || bytes[WINDOW + 1] != SYSCALL_SECOND_BYTE)
		return GUESS_NO_HOOK;
	for (int at = WINDOW - 2; at >= 0; at--) {
		uint32_t number;
		memcpy(&number, bytes + MIN(at + 1, WINDOW - 4), sizeof(number));
		if (bytes[at] == MOV_EAX && at + 5 <= WINDOW && number < 1024)
			return guess_from(interest_in(number));
		if (bytes[at] == MOV_AL && bytes[at + 1] == __NR_clone)
			return GUESS_VITAL_HOOK;
	}
	return GUESS_NO_HOOK;
}
