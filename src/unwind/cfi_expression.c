#include "unwind/cfi_expression.h"

#include <dwarf.h>

enum {
	MAX_DEPTH = 64,
	MAX_OPERATIONS = 10000, // an expression can loop
};

// Any failure fails `code`, which ends the run.
struct evaluation {
	struct cursor whole, code;
	const struct unwind_frame *frame;
	const struct unwind_memory *memory;
	size_t depth;
	uint64_t stack[MAX_DEPTH];
};

static uint64_t fail(struct evaluation *state)
{
	cursor_fail(&state->code);
	return 0;
}

static void push(struct evaluation *state, uint64_t value)
{
	if (state->depth == MAX_DEPTH)
		fail(state);
	else
		state->stack[state->depth++] = value;
}

static uint64_t pop(struct evaluation *state)
{
	return state->depth ? state->stack[--state->depth] : fail(state);
}

static uint64_t peek(struct evaluation *state, size_t below_top)
{
	return below_top < state->depth ? state->stack[state->depth - 1 - below_top] : fail(state);
}

// Moves the top of the stack down, below so many others.
static void sink_top(struct evaluation *state, size_t count)
{
	if (count >= state->depth) {
		fail(state);
		return;
	}
	for (uint64_t *at = &state->stack[state->depth - 1]; count; count--, at--) {
		uint64_t moved = at[0];
		at[0] = at[-1];
		at[-1] = moved;
	}
}

static uint64_t read_register(struct evaluation *state, uint64_t number)
{
	uint64_t value;
	return unwind_frame_get(state->frame, number, &value) ? value : fail(state);
}

static uint64_t read_register_plus_offset(struct evaluation *state, uint64_t number)
{
	uint64_t offset = (uint64_t)cursor_sleb(&state->code);
	return read_register(state, number) + offset;
}

static uint64_t dereference(struct evaluation *state, unsigned size)
{
	uint64_t address = pop(state);
	if (state->code.failed || !size || size > sizeof(uint64_t))
		return fail(state);
	uint64_t value;
	return state->memory->read(state->memory->context, address, size, &value) ? value : fail(state);
}

static void jump_if(struct evaluation *state, bool is_taken)
{
	int16_t distance = (int16_t)cursor_unsigned(&state->code, 2);
	if (!is_taken || state->code.failed)
		return;
	uint64_t target = (uint64_t)(state->code.at - state->whole.at + distance);
	state->code = state->whole;
	cursor_take(&state->code, target);
}

// Division and comparisons are signed.
static uint64_t combine(struct evaluation *state, uint8_t operation)
{
	uint64_t right = pop(state);
	uint64_t left = pop(state);
	switch (operation) {
	case DW_OP_and:
		return left & right;
	case DW_OP_or:
		return left | right;
	case DW_OP_xor:
		return left ^ right;
	case DW_OP_plus:
		return left + right;
	case DW_OP_minus:
		return left - right;
	case DW_OP_mul:
		return left * right;
	case DW_OP_div:
		// The lowest number over -1 would trap.
		if ((int64_t)right == -1)
			return -left;
		return right ? (uint64_t)((int64_t)left / (int64_t)right) : fail(state);
	case DW_OP_mod:
		return right ? left % right : fail(state);
	case DW_OP_shl:
		return right < 64 ? left << right : 0;
	case DW_OP_shr:
		return right < 64 ? left >> right : 0;
	case DW_OP_shra:
		return (uint64_t)((int64_t)left >> MIN(right, 63));
	case DW_OP_eq:
		return left == right;
	case DW_OP_ne:
		return left != right;
	case DW_OP_lt:
		return (int64_t)left < (int64_t)right;
	case DW_OP_le:
		return (int64_t)left <= (int64_t)right;
	case DW_OP_gt:
		return (int64_t)left > (int64_t)right;
	case DW_OP_ge:
		return (int64_t)left >= (int64_t)right;
	default:
		return fail(state);
	}
}

// Runs an operation that pushes one value, and returns that.
static uint64_t compute(struct evaluation *state, uint8_t operation)
{
	struct cursor *code = &state->code;
	switch (operation) {
	case DW_OP_lit0 ... DW_OP_lit31:
		return operation - DW_OP_lit0;
	case DW_OP_const1u:
		return cursor_u8(code);
	case DW_OP_const1s:
		return (uint64_t)(int8_t)cursor_u8(code);
	case DW_OP_const2u:
		return cursor_unsigned(code, 2);
	case DW_OP_const2s:
		return (uint64_t)(int16_t)cursor_unsigned(code, 2);
	case DW_OP_const4u:
		return cursor_u32(code);
	case DW_OP_const4s:
		return (uint64_t)(int32_t)cursor_u32(code);
	case DW_OP_addr:
	case DW_OP_const8u:
	case DW_OP_const8s:
		return cursor_u64(code);
	case DW_OP_constu:
		return cursor_uleb(code);
	case DW_OP_consts:
		return (uint64_t)cursor_sleb(code);
	case DW_OP_reg0 ... DW_OP_reg31:
		return read_register(state, operation - DW_OP_reg0);
	case DW_OP_regx:
		return read_register(state, cursor_uleb(code));
	case DW_OP_breg0 ... DW_OP_breg31:
		return read_register_plus_offset(state, operation - DW_OP_breg0);
	case DW_OP_bregx:
		return read_register_plus_offset(state, cursor_uleb(code));
	case DW_OP_dup:
		return peek(state, 0);
	case DW_OP_over:
		return peek(state, 1);
	case DW_OP_pick:
		return peek(state, cursor_u8(code));
	case DW_OP_deref:
		return dereference(state, sizeof(uint64_t));
	case DW_OP_deref_size:
		return dereference(state, cursor_u8(code));
	case DW_OP_neg:
		return -pop(state);
	case DW_OP_not:
		return ~pop(state);
	case DW_OP_abs: {
		uint64_t value = pop(state);
		return (int64_t)value < 0 ? -value : value;
	}
	case DW_OP_plus_uconst: {
		uint64_t addend = cursor_uleb(code);
		return pop(state) + addend;
	}
	default:
		return combine(state, operation);
	}
}

static void run_operation(struct evaluation *state)
{
	uint8_t operation = cursor_u8(&state->code);
	switch (operation) {
	case DW_OP_nop:
		break;
	case DW_OP_drop:
		pop(state);
		break;
	case DW_OP_swap:
		sink_top(state, 1);
		break;
	case DW_OP_rot:
		sink_top(state, 2);
		break;
	case DW_OP_skip:
		jump_if(state, true);
		break;
	case DW_OP_bra:
		jump_if(state, pop(state) != 0);
		break;
	default:
		push(state, compute(state, operation));
	}
}

bool cfi_evaluate(struct cursor expression, const struct unwind_frame *frame, const struct unwind_memory *memory,
		  const uint64_t *cfa, uint64_t *result)
{
	// An initialiser would clear the stack, perhaps by calling memset().
	struct evaluation state;
	state.whole = expression;
	state.code = expression;
	state.frame = frame;
	state.memory = memory;
	state.depth = 0;
	if (cfa)
		push(&state, *cfa);
	for (unsigned count = 0; cursor_left(&state.code); count++) {
		if (count == MAX_OPERATIONS)
			return false;
		run_operation(&state);
	}
	*result = pop(&state);
	return !state.code.failed;
}
