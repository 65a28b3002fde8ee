// Goes up this thread's stack: walk_look() learns about a frame, and walk_step() goes to its caller.
#pragma once

#include "unwind/frame.h"
#include "unwinder/cache.h"
#include "unwinder/memory.h"

struct stack_walk {
	struct context context; // all its registers are values
	personality_function *personality;
	struct loaded_module module;

	bool is_compiled;
	union compiled_row row;     // if it is
	struct unwind_frame caller; // if not
};

ALWAYS_INLINE void walk_begin(struct stack_walk *walk, const uint64_t *registers)
{
	struct context *context = &walk->context;
	__builtin_memset(context->registers, 0, sizeof(context->registers));
	__builtin_memset(context->is_value, true, sizeof(context->is_value));
#pragma GCC unroll 8
	for (size_t i = 0; i < ARRAY_SIZE(ROW_REGISTERS); i++)
		context->registers[ROW_REGISTERS[i]] = registers[ROW_REGISTERS[i]];
	context->sp = context->registers[MACHINE_DWARF_SP] = registers[MACHINE_DWARF_SP];
	context->pc = registers[MACHINE_DWARF_PC];
	context->flags = CONTEXT_HAS_VALUES;
	context->version = 0;
	walk->module.start = walk->module.size = 0;
}

ALWAYS_INLINE bool walk_is_interrupted(const struct stack_walk *walk)
{
	return walk->context.flags & CONTEXT_INTERRUPTED;
}

// The slow way of walk_look(), which is as free of locks.
enum reason walk_interpret(struct stack_walk *walk, uint64_t address);
void walk_take_caller(struct stack_walk *walk);

// Returns REASON_NONE, REASON_END_OF_STACK, or REASON_SEARCH_FAILED if the frame's rules are damaged.
ALWAYS_INLINE enum reason walk_look(struct stack_walk *walk)
{
	struct context *context = &walk->context;
	const union compiled_row *row = &walk->row;
	uint64_t address = context->pc - !walk_is_interrupted(walk);
	walk->is_compiled = cache_find(address, &walk->row) && (LIKELY(row->receipt.origin == ORIGIN_PERMANENT) ||
								search_confirm(address, &walk->module, row->receipt));
	if (UNLIKELY(!walk->is_compiled))
		return walk_interpret(walk, address);
	context->lsda = row->lsda ? address + (uint64_t)row->lsda : 0;
	context->bases = (struct bases){.function = address - row->function};
	context->arguments_size = row->arguments_size;
	walk->personality = (personality_function *)memory_follow(
		(struct cfi_pointer){row->personality, row->flags & ROW_PERSONALITY_IS_INDIRECT});
	return REASON_NONE;
}

// After the outermost frame comes one at address 0, as in libgcc.
ALWAYS_INLINE void walk_step(struct stack_walk *walk)
{
	if (UNLIKELY(!walk->is_compiled))
		return walk_take_caller(walk);
	struct context *context = &walk->context;
	const union compiled_row *row = &walk->row;
	uint64_t cfa = context->registers[row->cfa_register] + (uint64_t)row->cfa_offset;
#pragma GCC unroll 8
	for (size_t i = 0; i < ARRAY_SIZE(ROW_REGISTERS); i++)
		if (row->slots[i])
			context->registers[ROW_REGISTERS[i]] = memory_word(cfa - row->slots[i] * sizeof(uint64_t));
	context->sp = context->registers[MACHINE_DWARF_SP] = cfa;
	context->pc = row->flags & ROW_IS_OUTERMOST ? 0 : context->registers[MACHINE_DWARF_PC];
	context->flags = CONTEXT_HAS_VALUES;
}
