#include "unwinder/walk.h"

#include <dwarf.h>

#include "unwind/arch.h"
#include "unwind/cfi_expression.h"
#include "unwind/cfi_step.h"
#include "unwinder/arch.h"

static bool read_memory(void *context, uint64_t address, unsigned size, uint64_t *value)
{
	(void)context;
	struct cursor bytes = cursor_over((const void *)address, size);
	*value = cursor_unsigned(&bytes, size);
	return true;
}

static enum reason look_without_entry(struct stack_walk *walk)
{
	const struct context *context = &walk->context;
	// A wild address must not be read.
	uint64_t offset = context->pc - walk->module.start;
	if (offset >= walk->module.size ||
	    !unwinder_is_signal_return((const void *)context->pc, walk->module.size - offset))
		return REASON_END_OF_STACK;
	walk->caller.interrupted = true;
	for (unsigned number = 0; number < MACHINE_DWARF_REGISTERS; number++)
		walk->caller.registers[number] = memory_word(context->sp + unwind_context_offset(number));
	return REASON_NONE;
}

static const struct unwind_memory MEMORY = {.read = read_memory};

static bool is_by_frame_pointer(const struct cfi_cie *cie, struct cfi_rule rule)
{
	struct cursor expression = cfi_rule_expression(cie, rule);
	return cursor_u8(&expression) == DW_OP_breg0 + MACHINE_DWARF_FP;
}

// In a function that realigns its stack, gcc leaves such rules in force after the registers and the frame pointer have
// been restored. They then lead outside the frame, and may lead anywhere.
static void drop_spent_rules(const struct cfi_cie *cie, struct cfi_row *row, const struct unwind_frame *frame)
{
	uint64_t cfa, address;
	if (!cfi_find_cfa(cie, row, &MEMORY, frame, &cfa))
		return;
	uint64_t lowest = frame->registers[MACHINE_DWARF_SP] - MACHINE_RED_ZONE_SIZE;
	for (struct cfi_rule *rule = row->registers; rule < row->registers + MACHINE_DWARF_REGISTERS; rule++)
		if (rule->kind == CFI_AT_EXPRESSION && is_by_frame_pointer(cie, *rule) &&
		    cfi_evaluate(cfi_rule_expression(cie, *rule), frame, &MEMORY, &cfa, &address) &&
		    (address < lowest || address >= cfa))
			rule->kind = CFI_SAME;
}

static enum reason find_caller(struct stack_walk *walk, const struct cfi_cie *cie, struct cfi_row *row)
{
	struct unwind_frame *caller = &walk->caller;
	*caller = (struct unwind_frame){.known = UNWIND_ALL_KNOWN};
	__builtin_memcpy(caller->registers, walk->context.registers, sizeof(caller->registers));
	if (walk_is_interrupted(walk) && !cie->is_signal_frame)
		drop_spent_rules(cie, row, caller);
	enum cfi_outcome outcome = cfi_step(cie, row, &MEMORY, caller);
	if (outcome == CFI_OUTERMOST)
		caller->registers[MACHINE_DWARF_PC] = 0;
	return outcome == CFI_STUCK ? REASON_SEARCH_FAILED : REASON_NONE;
}

enum reason walk_interpret(struct stack_walk *walk, uint64_t address)
{
	struct context *context = &walk->context;
	context->lsda = context->arguments_size = 0;
	context->bases = (struct bases){0};
	walk->personality = NULL;
	if (!context->pc)
		return REASON_END_OF_STACK;
	struct finding finding;
	if (!search_find(address, &walk->module, &finding))
		return look_without_entry(walk);

	const struct cfi_fde *fde = &finding.fde;
	struct cfi_rows rows;
	cfi_rows_init(&rows);
	cfi_rows_begin(&rows, fde);
	if (!cfi_rows_seek(&rows, address))
		return REASON_SEARCH_FAILED;
	cache_add(address, &finding, &rows.row);
	context->lsda = memory_follow(fde->lsda);
	context->bases = (struct bases){finding.memory.text_base, finding.memory.data_base, fde->address};
	context->arguments_size = rows.row.arguments_size;
	walk->personality = (personality_function *)memory_follow(fde->cie.personality);
	return find_caller(walk, &fde->cie, &rows.row);
}

void walk_take_caller(struct stack_walk *walk)
{
	struct context *context = &walk->context;
	__builtin_memcpy(context->registers, walk->caller.registers, sizeof(walk->caller.registers));
	context->sp = context->registers[MACHINE_DWARF_SP];
	context->pc = context->registers[MACHINE_DWARF_PC];
	context->flags = CONTEXT_HAS_VALUES | (walk->caller.interrupted ? CONTEXT_INTERRUPTED : 0);
}
