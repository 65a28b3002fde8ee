#include "unwind/cfi_step.h"

#include "unwind/cfi_expression.h"

struct step {
	const struct cfi_cie *cie;
	const struct cfi_row *row;
	const struct unwind_memory *memory;
	const struct unwind_frame *callee;
	uint64_t cfa;
};

bool cfi_find_cfa(const struct cfi_cie *cie, const struct cfi_row *row, const struct unwind_memory *memory,
		  const struct unwind_frame *frame, uint64_t *cfa)
{
	if (row->cfa.kind == CFI_IS_EXPRESSION)
		return cfi_evaluate(cfi_rule_expression(cie, row->cfa), frame, memory, NULL, cfa);
	if (row->cfa.kind != CFI_IN_REGISTER || !unwind_frame_get(frame, row->cfa.source_register, cfa))
		return false;
	*cfa += (uint64_t)row->cfa_offset;
	return true;
}

static bool load(const struct step *step, uint64_t address, uint64_t *value)
{
	return step->memory->read(step->memory->context, address, sizeof(*value), value);
}

static bool evaluate(const struct step *step, struct cfi_rule rule, uint64_t *value)
{
	return cfi_evaluate(cfi_rule_expression(step->cie, rule), step->callee, step->memory, &step->cfa, value);
}

static bool recover(const struct step *step, unsigned number, uint64_t *value)
{
	struct cfi_rule rule = step->row->registers[number];
	uint64_t address;
	switch (rule.kind) {
	case CFI_SAME:
		if (number == MACHINE_DWARF_SP) {
			*value = step->cfa;
			return true;
		}
		return number != MACHINE_DWARF_PC && unwind_frame_get(step->callee, number, value);
	case CFI_IN_REGISTER:
		return unwind_frame_get(step->callee, rule.source_register, value);
	case CFI_AT_OFFSET:
		return load(step, step->cfa + (uint64_t)rule.offset, value);
	case CFI_IS_OFFSET:
		*value = step->cfa + (uint64_t)rule.offset;
		return true;
	case CFI_AT_EXPRESSION:
		return evaluate(step, rule, &address) && load(step, address, value);
	case CFI_IS_EXPRESSION:
		return evaluate(step, rule, value);
	default:
		return false;
	}
}

enum cfi_outcome cfi_step(const struct cfi_cie *cie, const struct cfi_row *row, const struct unwind_memory *memory,
			  struct unwind_frame *frame)
{
	if (cfi_row_is_outermost(cie, row))
		return CFI_OUTERMOST;
	struct step step = {.cie = cie, .row = row, .memory = memory, .callee = frame};
	if (!cfi_find_cfa(cie, row, memory, frame, &step.cfa))
		return CFI_STUCK;

	// Every rule reads the callee's registers, so those must last until all have been applied.
	struct unwind_frame caller = *frame;
	caller.known = 0;
	caller.interrupted = cie->is_signal_frame;
	for (unsigned number = 0; number < MACHINE_DWARF_REGISTERS; number++) {
		uint64_t value;
		if (recover(&step, number, &value))
			unwind_frame_set(&caller, number, value);
	}

	uint64_t return_address;
	if (!unwind_frame_get(&caller, cie->return_register, &return_address))
		return CFI_STUCK;
	if (!return_address)
		return CFI_OUTERMOST;
	unwind_frame_set(&caller, MACHINE_DWARF_PC, return_address);
	*frame = caller;
	return CFI_STEPPED;
}
