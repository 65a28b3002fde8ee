#include "random_code.h"

#include <Zydis/Zydis.h>

#include "base/vec.h"

enum {
	MAX_STEPS = 48,
	MAX_CALLS = 2 // in one function
};

enum target {
	TARGET_NONE,
	TARGET_DATA,
	TARGET_STEP,
	TARGET_FUNCTION,
};

struct line {
	ZydisEncoderRequest request;
	enum target target;
	uint32_t index; // an offset in the data, a step or a function
	uint32_t function, offset;
};

// A step is a few lines that no branch lands among.
struct generator {
	struct random *random;
	const uint32_t *weights;
	VEC(struct line) lines;
	uint32_t first_line[FUNCTION_COUNT][MAX_STEPS], alignments[FUNCTION_COUNT];
	uint32_t function, step, step_count, calls;
};

#define PICK(generator, array) ((array)[random_below((generator)->random, ARRAY_SIZE(array))])
#define ADD(generator, mnemonic, target, index, ...)                                                                   \
	add_line(generator, mnemonic, target, index, (const ZydisEncoderOperand[3]){__VA_ARGS__})

static const struct condition {
	ZydisMnemonic jump, move;
} CONDITIONS[] = {
	{ZYDIS_MNEMONIC_JZ, ZYDIS_MNEMONIC_CMOVZ},   {ZYDIS_MNEMONIC_JNZ, ZYDIS_MNEMONIC_CMOVNZ},
	{ZYDIS_MNEMONIC_JB, ZYDIS_MNEMONIC_CMOVB},   {ZYDIS_MNEMONIC_JNBE, ZYDIS_MNEMONIC_CMOVNBE},
	{ZYDIS_MNEMONIC_JL, ZYDIS_MNEMONIC_CMOVL},   {ZYDIS_MNEMONIC_JNS, ZYDIS_MNEMONIC_CMOVNS},
	{ZYDIS_MNEMONIC_JNO, ZYDIS_MNEMONIC_CMOVNO}, {ZYDIS_MNEMONIC_JP, ZYDIS_MNEMONIC_CMOVP},
};

static ZydisEncoderOperand named(ZydisRegister name)
{
	return (ZydisEncoderOperand){ZYDIS_OPERAND_TYPE_REGISTER, .reg = {name}};
}

static ZydisEncoderOperand number(int64_t value)
{
	return (ZydisEncoderOperand){ZYDIS_OPERAND_TYPE_IMMEDIATE, .imm = {.s = value}};
}

static ZydisEncoderOperand memory(ZydisRegister base, int64_t displacement)
{
	return (ZydisEncoderOperand){ZYDIS_OPERAND_TYPE_MEMORY, .mem = {base, .displacement = displacement, .size = 8}};
}

static ZydisEncoderOperand any_register(struct generator *generator)
{
	static const ZydisRegister names[] = {ZYDIS_REGISTER_RAX, ZYDIS_REGISTER_RCX, ZYDIS_REGISTER_RDX,
					      ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDI};
	return named(PICK(generator, names));
}

static void add_line(struct generator *generator, ZydisMnemonic mnemonic, enum target target, uint32_t index,
		     const ZydisEncoderOperand *operands)
{
	struct line line = {{ZYDIS_MACHINE_MODE_LONG_64, .mnemonic = mnemonic}, target, index, generator->function};
	for (; operands->type; operands++)
		line.request.operands[line.request.operand_count++] = *operands;
	VEC_PUSH(&generator->lines, line);
}

static void add_branch(struct generator *generator, ZydisMnemonic mnemonic, enum target target, uint32_t index)
{
	ADD(generator, mnemonic, target, index, number(0));
	bool near = mnemonic == ZYDIS_MNEMONIC_CALL || !random_below(generator->random, 4);
	VEC_LAST(&generator->lines).request.branch_width = near ? ZYDIS_BRANCH_WIDTH_32 : ZYDIS_BRANCH_WIDTH_8;
}

static void add_work(struct generator *generator)
{
	static const ZydisMnemonic operations[] = {ZYDIS_MNEMONIC_ADD, ZYDIS_MNEMONIC_SUB, ZYDIS_MNEMONIC_XOR,
						   ZYDIS_MNEMONIC_ADC, ZYDIS_MNEMONIC_CMP, ZYDIS_MNEMONIC_MOV};
	static const ZydisMnemonic single_bytes[] = {ZYDIS_MNEMONIC_CMC, ZYDIS_MNEMONIC_CDQ, ZYDIS_MNEMONIC_NOP};
	ZydisMnemonic operation = PICK(generator, operations);
	ZydisEncoderOperand a = any_register(generator), b = any_register(generator),
			    data = memory(ZYDIS_REGISTER_RIP, 0),
			    constant = number((int64_t)random_magnitude(generator->random, 31));
	uint32_t offset = random_below(generator->random, DATA_SIZE - 8);
	switch (random_below(generator->random, 8)) {
	case 0:
		ADD(generator, operation, TARGET_DATA, offset, a, data);
		break;
	case 1:
		ADD(generator, operation, TARGET_DATA, offset, data, a);
		break;
	case 2: // the displacement is not the instruction's last field
		ADD(generator, operation, TARGET_DATA, offset, data, constant);
		break;
	case 3:
		ADD(generator, ZYDIS_MNEMONIC_LEA, TARGET_DATA, offset, a, data);
		break;
	case 4:
		ADD(generator, operation, TARGET_NONE, 0, a, constant);
		break;
	case 5:
		ADD(generator, PICK(generator, single_bytes), TARGET_NONE, 0, {0});
		break;
	case 6: // by way of the red zone
		ADD(generator, ZYDIS_MNEMONIC_MOV, TARGET_NONE, 0, memory(ZYDIS_REGISTER_RSP, -8), a);
		ADD(generator, operation, TARGET_NONE, 0, b, memory(ZYDIS_REGISTER_RSP, -8));
		break;
	default:
		ADD(generator, operation, TARGET_NONE, 0, a, b);
	}
}

// Returns false if the function may make no more calls. `condition` is NULL unless it is a conditional tail call.
static bool add_call(struct generator *generator, ZydisMnemonic mnemonic, const struct condition *condition)
{
	uint32_t later = FUNCTION_COUNT - 1 - generator->function;
	if (!later || generator->calls++ >= MAX_CALLS)
		return false;
	uint32_t callee = generator->function + 1 + random_below(generator->random, later),
		 weight = generator->weights[callee];
	if (weight)
		ADD(generator, ZYDIS_MNEMONIC_LEA, TARGET_NONE, 0,
		    named(condition ? ZYDIS_REGISTER_R10 : ZYDIS_REGISTER_R9), memory(ZYDIS_REGISTER_R9, weight));
	if (weight && condition)
		ADD(generator, condition->move, TARGET_NONE, 0, named(ZYDIS_REGISTER_R9), named(ZYDIS_REGISTER_R10));
	add_branch(generator, mnemonic, TARGET_FUNCTION, callee);
	return true;
}

static void add_exit(struct generator *generator)
{
	if (random_below(generator->random, 4) || !add_call(generator, ZYDIS_MNEMONIC_JMP, NULL))
		ADD(generator, ZYDIS_MNEMONIC_RET, TARGET_NONE, 0, {0});
}

static void add_loop(struct generator *generator)
{
	uint32_t step = random_below(generator->random, 2) ? 0 : random_below(generator->random, generator->step + 1);
	ADD(generator, ZYDIS_MNEMONIC_DEC, TARGET_NONE, 0, named(ZYDIS_REGISTER_R8));
	add_branch(generator, ZYDIS_MNEMONIC_JNLE, TARGET_STEP, step);
}

static void add_step(struct generator *generator)
{
	uint32_t next = generator->step + 1,
		 ahead = next + random_below(generator->random, generator->step_count - next);
	const struct condition *condition = &PICK(generator, CONDITIONS);
	uint32_t choice = random_below(generator->random, 20);
	if (choice < 3) {
		add_branch(generator, condition->jump, TARGET_STEP, ahead);
	} else if (choice < 6) {
		add_branch(generator, condition->jump, TARGET_STEP, next);
		if (choice == 3)
			add_branch(generator, ZYDIS_MNEMONIC_JMP, TARGET_STEP, ahead);
		else
			add_exit(generator);
	} else if (choice < 8) {
		add_loop(generator);
	} else if (choice > 10 || !add_call(generator, choice == 8 ? condition->jump : ZYDIS_MNEMONIC_CALL,
					    choice == 8 ? condition : NULL)) {
		add_work(generator);
	}
}

static void add_function(struct generator *generator, uint32_t function)
{
	generator->function = function;
	generator->calls = 0;
	generator->step_count = 1 + random_below(generator->random, random_below(generator->random, 2) ? 6 : MAX_STEPS);
	generator->alignments[function] = random_below(generator->random, 3) ? 16 : 1;
	for (generator->step = 0; generator->step < generator->step_count; generator->step++) {
		generator->first_line[function][generator->step] = (uint32_t)generator->lines.count;
		if (generator->step + 1 < generator->step_count)
			add_step(generator);
		else
			add_exit(generator);
	}
}

// Returns the length, or 0 if the instruction has no encoding.
static uint32_t encode(const ZydisEncoderRequest *request, uint8_t *out)
{
	ZyanUSize length = ZYDIS_MAX_INSTRUCTION_LENGTH;
	return ZYAN_SUCCESS(ZydisEncoderEncodeInstruction(request, out, &length)) ? (uint32_t)length : 0;
}

static void place_lines(struct generator *generator, struct random_code *code)
{
	static const ZydisEncoderRequest trap = {ZYDIS_MACHINE_MODE_LONG_64, .mnemonic = ZYDIS_MNEMONIC_INT3};
	code->size = 0;
	VEC_EACH(line, &generator->lines) {
		if (line == &generator->lines.items[generator->first_line[line->function][0]]) {
			while (code->size % generator->alignments[line->function])
				code->size += encode(&trap, code->bytes + code->size);
			code->functions[line->function].offset = code->size;
		}
		line->offset = code->size;
		code->size += encode(&line->request, code->bytes + code->size);
		assert_in_range(code->size, line->offset + 1, CODE_SIZE - 2 * ZYDIS_MAX_INSTRUCTION_LENGTH);
		code->functions[line->function].size = code->size - code->functions[line->function].offset;
	}
}

static int64_t target_offset(const struct generator *generator, const struct line *line)
{
	if (line->target == TARGET_DATA)
		return DATA_ADDRESS - CODE_ADDRESS + line->index;
	uint32_t first = line->target == TARGET_STEP ? generator->first_line[line->function][line->index]
						     : generator->first_line[line->index][0];
	return generator->lines.items[first].offset;
}

// Returns false if a short branch had to grow, which moves what follows it.
static bool link_lines(struct generator *generator, struct random_code *code)
{
	bool settled = true;
	VEC_EACH(line, &generator->lines) {
		if (!line->target)
			continue;
		ZydisEncoderRequest request = line->request;
		uint32_t length = encode(&request, code->bytes + line->offset);
		int64_t distance = target_offset(generator, line) - line->offset - length;
		if (request.branch_width == ZYDIS_BRANCH_WIDTH_8 && distance != (int8_t)distance) {
			line->request.branch_width = ZYDIS_BRANCH_WIDTH_32;
			settled = false;
			continue;
		}
		if (line->target == TARGET_DATA)
			request.operands[request.operands[0].type != ZYDIS_OPERAND_TYPE_MEMORY].mem.displacement =
				distance;
		else
			request.operands[0].imm.s = distance;
		assert_int_equal(encode(&request, code->bytes + line->offset), length);
	}
	return settled;
}

void random_code_init(struct random_code *code, struct random *random, const uint32_t weights[FUNCTION_COUNT])
{
	struct generator generator = {random, weights};
	for (uint32_t i = 0; i < FUNCTION_COUNT; i++)
		add_function(&generator, i);
	do
		place_lines(&generator, code);
	while (!link_lines(&generator, code));
	VEC_FREE(&generator.lines);
}
