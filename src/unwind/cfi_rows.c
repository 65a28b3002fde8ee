#include "unwind/cfi_rows.h"

#include <dwarf.h>

// The three commonest instructions hold their first operand in their low bits.
enum {
	OPERATION_MASK = 0xc0,
	OPERAND_MASK = 0x3f
};

ALWAYS_INLINE void set_rule(struct cfi_rows *rows, uint64_t number, struct cfi_rule rule)
{
	if (number < MACHINE_DWARF_REGISTERS)
		rows->row.registers[number] = rule;
}

ALWAYS_INLINE void restore_rule(struct cfi_rows *rows, uint64_t number)
{
	if (number < MACHINE_DWARF_REGISTERS)
		rows->row.registers[number] = rows->initial.registers[number];
}

// Most offsets are stored in units of the CIE's data alignment.
ALWAYS_INLINE int64_t to_bytes(const struct cfi_rows *rows, uint64_t units)
{
	return (int64_t)(units * (uint64_t)rows->fde->cie.data_alignment);
}

ALWAYS_INLINE struct cfi_rule offset_rule(const struct cfi_rows *rows, struct cursor *program, enum cfi_rule_kind kind,
					  uint64_t units)
{
	int64_t offset = to_bytes(rows, units);
	if (UNLIKELY(offset != (int32_t)offset))
		cursor_fail(program);
	return (struct cfi_rule){.kind = kind, .offset = (int32_t)offset};
}

ALWAYS_INLINE struct cfi_rule read_register_rule(struct cursor *program)
{
	uint64_t number = cursor_uleb(program);
	return (struct cfi_rule){.kind = CFI_IN_REGISTER, .source_register = (uint32_t)MIN(number, UINT32_MAX)};
}

static struct cfi_rule read_expression_rule(const struct cfi_rows *rows, struct cursor *program,
					    enum cfi_rule_kind kind)
{
	uint64_t size = cursor_uleb(program);
	uint64_t offset = (uintptr_t)program->at - (uintptr_t)rows->fde->cie.start;
	if (!cursor_take(program, size) || size > UINT16_MAX || offset > UINT32_MAX) {
		cursor_fail(program);
		return (struct cfi_rule){.kind = CFI_UNDEFINED};
	}
	return (struct cfi_rule){
		.kind = kind, .expression_size = (uint16_t)size, .expression_offset = (uint32_t)offset};
}

// Reads what follows the register's number, in an instruction that gives it a rule.
static struct cfi_rule read_rule(const struct cfi_rows *rows, struct cursor *program, uint8_t instruction)
{
	switch (instruction) {
	case DW_CFA_same_value:
		return (struct cfi_rule){.kind = CFI_SAME};
	case DW_CFA_undefined:
		return (struct cfi_rule){.kind = CFI_UNDEFINED};
	case DW_CFA_register:
		return read_register_rule(program);
	case DW_CFA_offset_extended:
		return offset_rule(rows, program, CFI_AT_OFFSET, cursor_uleb(program));
	case DW_CFA_offset_extended_sf:
		return offset_rule(rows, program, CFI_AT_OFFSET, (uint64_t)cursor_sleb(program));
	case DW_CFA_GNU_negative_offset_extended:
		return offset_rule(rows, program, CFI_AT_OFFSET, -cursor_uleb(program));
	case DW_CFA_val_offset:
		return offset_rule(rows, program, CFI_IS_OFFSET, cursor_uleb(program));
	case DW_CFA_val_offset_sf:
		return offset_rule(rows, program, CFI_IS_OFFSET, (uint64_t)cursor_sleb(program));
	case DW_CFA_expression:
		return read_expression_rule(rows, program, CFI_AT_EXPRESSION);
	case DW_CFA_val_expression:
		return read_expression_rule(rows, program, CFI_IS_EXPRESSION);
	default:
		cursor_fail(program);
		return (struct cfi_rule){.kind = CFI_UNDEFINED};
	}
}

static void remember_row(struct cfi_rows *rows, struct cursor *program)
{
	if (rows->remembered_count == CFI_MAX_REMEMBERED)
		cursor_fail(program);
	else
		rows->remembered[rows->remembered_count++] = rows->row;
}

// Compilers count on the CFA's rule coming back too, and on the size of the arguments staying.
static void restore_row(struct cfi_rows *rows)
{
	if (!rows->remembered_count)
		return;
	uint64_t arguments_size = rows->row.arguments_size;
	rows->row = rows->remembered[--rows->remembered_count];
	rows->row.arguments_size = arguments_size;
}

// Returns by how many bytes of code it advances.
static uint64_t run_extended(struct cfi_rows *rows, struct cursor *program, uint8_t instruction)
{
	const struct cfi_fde *fde = rows->fde;
	struct cfi_row *row = &rows->row;
	switch (instruction) {
	case DW_CFA_set_loc:
		return cfi_read_pointer(fde->section, program, fde->cie.address_encoding, 0).address - rows->start;
	case DW_CFA_advance_loc1:
		return cursor_u8(program) * fde->cie.code_alignment;
	case DW_CFA_advance_loc2:
		return cursor_unsigned(program, 2) * fde->cie.code_alignment;
	case DW_CFA_advance_loc4:
		return cursor_u32(program) * fde->cie.code_alignment;
	case DW_CFA_def_cfa:
		row->cfa = read_register_rule(program);
		row->cfa_offset = (int64_t)cursor_uleb(program);
		break;
	case DW_CFA_def_cfa_sf:
		row->cfa = read_register_rule(program);
		row->cfa_offset = to_bytes(rows, (uint64_t)cursor_sleb(program));
		break;
	case DW_CFA_def_cfa_register:
		row->cfa = read_register_rule(program);
		break;
	case DW_CFA_def_cfa_offset_sf:
		row->cfa_offset = to_bytes(rows, (uint64_t)cursor_sleb(program));
		break;
	case DW_CFA_def_cfa_expression:
		row->cfa = read_expression_rule(rows, program, CFI_IS_EXPRESSION);
		break;
	case DW_CFA_GNU_args_size:
		row->arguments_size = cursor_uleb(program);
		break;
	case DW_CFA_remember_state:
		remember_row(rows, program);
		break;
	case DW_CFA_restore_state:
		restore_row(rows);
		break;
	case DW_CFA_restore_extended:
		restore_rule(rows, cursor_uleb(program));
		break;
	default: {
		uint64_t number = cursor_uleb(program);
		set_rule(rows, number, read_rule(rows, program, instruction));
	}
	}
	return 0;
}

// Runs the instructions of one row. Returns how many bytes of code it covers, or UINT64_MAX for the last.
ALWAYS_INLINE uint64_t run_row(struct cfi_rows *rows, struct cursor *program)
{
	while (cursor_left(program)) {
		uint8_t instruction = cursor_u8(program);
		uint8_t operation = instruction & OPERATION_MASK;
		uint8_t operand = instruction & OPERAND_MASK;
		uint64_t advance = 0;
		if (operation == DW_CFA_advance_loc)
			advance = operand * rows->fde->cie.code_alignment;
		else if (instruction == DW_CFA_def_cfa_offset)
			rows->row.cfa_offset = (int64_t)cursor_uleb(program);
		else if (operation == DW_CFA_offset)
			set_rule(rows, operand, offset_rule(rows, program, CFI_AT_OFFSET, cursor_uleb(program)));
		else if (operation == DW_CFA_restore)
			restore_rule(rows, operand);
		else if (instruction != DW_CFA_nop)
			advance = run_extended(rows, program, instruction);
		if (advance)
			return advance;
	}
	return UINT64_MAX;
}

// A CIE's program describes a single row.
static bool run_cie(struct cfi_rows *rows, const struct cfi_cie *cie)
{
	static const struct cfi_row no_rules;
	rows->row = no_rules;
	rows->initial = no_rules;
	struct cursor program = cie->program;
	bool is_valid = run_row(rows, &program) == UINT64_MAX && !program.failed;
	rows->initial = rows->row;
	rows->initial_cie = is_valid ? cie->start : NULL;
	rows->remembered_count = 0;
	return is_valid;
}

void cfi_rows_begin(struct cfi_rows *rows, const struct cfi_fde *fde)
{
	rows->fde = fde;
	rows->program = fde->program;
	rows->start = fde->address;
	rows->end = fde->address;
	rows->remembered_count = 0;
	rows->failed = false;
	if (rows->initial_cie == fde->cie.start)
		rows->row = rows->initial;
	else
		rows->failed = !run_cie(rows, &fde->cie);
}

bool cfi_rows_seek(struct cfi_rows *rows, uint64_t address)
{
	const struct cfi_fde *fde = rows->fde;
	if (rows->failed || address < rows->start || !cfi_fde_covers(fde, address))
		return false;
	// So that no row's end wraps round to before its start.
	uint64_t code_end = fde->address + MIN(fde->size, UINT64_MAX - fde->address);
	if (address == code_end)
		return false;
	while (rows->end <= address) {
		rows->start = rows->end;
		uint64_t size = run_row(rows, &rows->program);
		if (rows->program.failed) {
			rows->failed = true;
			return false;
		}
		rows->end += MIN(size, code_end - rows->start);
	}
	return true;
}
