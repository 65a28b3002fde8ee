// Runs an FDE's program, which describes a table. Each row covers some instructions, and has a rule for the canonical
// frame address (CFA: the caller's stack pointer before its call) and one for each of the caller's registers.
#pragma once

#include "arch/machine.h"
#include "unwind/cfi_entries.h"

#define CFI_MAX_REMEMBERED 16

enum cfi_rule_kind {
	CFI_SAME,          // the register still has the caller's value
	CFI_UNDEFINED,     // that is lost. For the return address: there is no caller
	CFI_IN_REGISTER,   // it is in another
	CFI_AT_OFFSET,     // it is saved at an offset from the CFA
	CFI_IS_OFFSET,     // it is that address itself
	CFI_AT_EXPRESSION, // it is saved at the address that an expression gives
	CFI_IS_EXPRESSION, // it is that address itself
};

// Small, because rows are copied often.
struct cfi_rule {
	uint8_t kind;
	uint16_t expression_size;
	union {
		int32_t offset;
		uint32_t source_register;
		uint32_t expression_offset; // from the start of the CIE
	};
};

struct cfi_row {
	struct cfi_rule cfa;     // CFI_IN_REGISTER or CFI_IS_EXPRESSION, unless the program gave none
	int64_t cfa_offset;      // is added to the register, but not to an expression
	uint64_t arguments_size; // pushed for a call. They must be popped before a handler resumes here
	// By DWARF number. Rules for higher numbers, such as those of vector registers, are dropped.
	struct cfi_rule registers[MACHINE_DWARF_REGISTERS];
};

struct cfi_rows {
	struct cfi_row row;
	uint64_t start, end; // the addresses that it covers
	bool failed;         // the program is unreadable from `start` on

	// The rest is private.
	const struct cfi_fde *fde;
	struct cursor program;
	const uint8_t *initial_cie; // whose program gave `initial`
	struct cfi_row initial;
	size_t remembered_count;
	struct cfi_row remembered[CFI_MAX_REMEMBERED];
};

// Must come once, before the first FDE of a section. It is far quicker than zeroing.
static inline void cfi_rows_init(struct cfi_rows *rows)
{
	rows->initial_cie = NULL;
}

// Goes to before the first row of an FDE. It is quicker if the last one had the same CIE.
void cfi_rows_begin(struct cfi_rows *rows, const struct cfi_fde *fde);
// Goes on to the row for an address. Returns false if it has been passed, is not the FDE's, or cannot be read.
bool cfi_rows_seek(struct cfi_rows *rows, uint64_t address);

static inline bool cfi_rows_next(struct cfi_rows *rows)
{
	return cfi_rows_seek(rows, rows->end);
}

// The rule is from a row of an FDE with this CIE, and has an expression.
static inline struct cursor cfi_rule_expression(const struct cfi_cie *cie, struct cfi_rule rule)
{
	return cursor_over(cie->start + rule.expression_offset, rule.expression_size);
}

static inline bool cfi_row_is_outermost(const struct cfi_cie *cie, const struct cfi_row *row)
{
	return row->registers[cie->return_register].kind == CFI_UNDEFINED;
}
