// Call frame information that is written by hand: the forms that compilers seldom use, and damaged ones.
#include "unit.h"

#include <dwarf.h>

#include "base/bytes.h"
#include "unwind/cfi_expression.h"
#include "unwind/cfi_index.h"
#include "unwind/cfi_step.h"

#define BYTES(...) cursor_over((const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

enum {
	SECTION = 0x9000,
	CODE = 0x1000,
	CODE_SIZE = 0x100,
	STACK = 0x7000,
	STACK_SIZE = 0x100,
	SP = MACHINE_DWARF_SP,
	FP = MACHINE_DWARF_FP,
	PC = MACHINE_DWARF_PC,
};

static void append(byte_vec *bytes, struct cursor more)
{
	bytes_append(bytes, more.at, cursor_left(&more));
}

static void append_u32(byte_vec *bytes, size_t value)
{
	bytes_append(bytes, &(uint32_t){(uint32_t)value}, sizeof(uint32_t));
}

// As at a function's first instruction, the return address is on top of the stack.
static void append_cie(byte_vec *bytes)
{
	struct cursor body = BYTES(0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, PC, 1, DW_EH_PE_udata4, DW_CFA_def_cfa, SP, 8,
				   DW_CFA_offset | PC, 1);
	append_u32(bytes, cursor_left(&body));
	append(bytes, body);
}

// Its CIE is at the start. Returns its offset.
static size_t append_fde(byte_vec *bytes, uint32_t address, struct cursor program)
{
	size_t offset = bytes->count;
	append_u32(bytes, 13 + cursor_left(&program));
	append_u32(bytes, bytes->count);
	append_u32(bytes, address);
	append_u32(bytes, CODE_SIZE);
	VEC_PUSH(bytes, 0);
	append(bytes, program);
	return offset;
}

static struct cfi_section section_of(const byte_vec *bytes)
{
	return cfi_section_over(cursor_over(bytes->items, bytes->count), SECTION);
}

struct table {
	byte_vec bytes;
	struct cfi_section section;
	struct cfi_fde fde;
	struct cfi_rows rows;
};

static void table_init(struct table *table, struct cursor program)
{
	table->bytes = (byte_vec){0};
	append_cie(&table->bytes);
	size_t offset = append_fde(&table->bytes, CODE, program);
	table->section = section_of(&table->bytes);
	cfi_fde_init(&table->fde, &table->section);
	assert_true(cfi_fde_read(&table->fde, offset));
	cfi_rows_init(&table->rows);
	cfi_rows_begin(&table->rows, &table->fde);
}

static void table_deinit(struct table *table)
{
	VEC_FREE(&table->bytes);
}

// Each word of the stack holds its own address, doubled.
static bool read_stack(void *unused, uint64_t address, unsigned size, uint64_t *value)
{
	(void)unused;
	*value = extend_bytes(2 * address, size, false);
	return address - STACK < STACK_SIZE;
}

static const struct unwind_memory MEMORY = {.read = read_stack};

// Register n holds 100 + n, but for the stack pointer and the program counter. Register 1 is unknown.
static struct unwind_frame some_frame(void)
{
	struct unwind_frame frame = {0};
	for (unsigned number = 0; number < MACHINE_DWARF_REGISTERS; number++)
		if (number != 1)
			unwind_frame_set(&frame, number, 100 + number);
	unwind_frame_set(&frame, SP, STACK);
	unwind_frame_set(&frame, PC, CODE + 1);
	return frame;
}

TEST(pointers_are_read_in_every_encoding)
{
	const struct {
		uint8_t encoding;
		struct cursor bytes;
		uint64_t address;
	} cases[] = {
		{DW_EH_PE_absptr, BYTES(1, 0, 0, 0, 0, 0, 0, 2), 0x0200000000000001},
		{DW_EH_PE_uleb128, BYTES(0x81, 1), 129},
		{DW_EH_PE_udata2, BYTES(0xfe, 0xff), 0xfffe},
		{DW_EH_PE_pcrel | DW_EH_PE_sdata2, BYTES(0xfe, 0xff), SECTION + 1 - 2},
		{DW_EH_PE_pcrel | DW_EH_PE_sdata4 | DW_EH_PE_indirect, BYTES(0xfc, 0xff, 0xff, 0xff), SECTION + 1 - 4},
		{DW_EH_PE_pcrel | DW_EH_PE_sdata4, BYTES(0, 0, 0, 0), 0},
		{DW_EH_PE_textrel | DW_EH_PE_sleb128, BYTES(0x7f), 0x100 - 1},
		{DW_EH_PE_datarel | DW_EH_PE_udata4, BYTES(0, 0, 0, 0x80), 0x80000200},
		{DW_EH_PE_funcrel | DW_EH_PE_udata8, BYTES(5, 0, 0, 0, 0, 0, 0, 0), CODE + 5},
		{DW_EH_PE_aligned, BYTES(9, 9, 9, 9, 9, 9, 9, 3, 0, 0, 0, 0, 0, 0, 0), 3},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_VEC byte_vec bytes = {0};
		VEC_PUSH(&bytes, 0);
		append(&bytes, cases[i].bytes);
		struct cfi_section section = section_of(&bytes);
		section.text_base = 0x100;
		section.data_base = 0x200;
		struct cursor rest = cfi_section_from(&section, 1);
		struct cfi_pointer pointer = cfi_read_pointer(&section, &rest, cases[i].encoding, CODE);
		assert_int_equal(pointer.address, cases[i].address);
		assert_int_equal(pointer.indirect, cases[i].encoding >> 7);
		assert_true(!rest.failed && !cursor_left(&rest));
	}
}

TEST(an_entry_may_have_a_long_length_and_every_augmentation)
{
	AUTO_VEC byte_vec bytes = {0};
	append(&bytes, BYTES(0xff, 0xff, 0xff, 0xff, 22, 0, 0, 0, 0, 0, 0, 0));
	append(&bytes, BYTES(0, 0, 0, 0, 4, 'z', 'P', 'L', 'R', 'S', 0, 8, 0, 4, 0x7c, PC));
	append(&bytes, BYTES(5, DW_EH_PE_udata2 | DW_EH_PE_indirect, 0x34, 0x12, DW_EH_PE_funcrel | DW_EH_PE_uleb128,
			     DW_EH_PE_udata2));
	append(&bytes, BYTES(10, 0, 0, 0, 38, 0, 0, 0, 0, 0x10, 0x20, 0, 1, 7));
	struct cfi_section section = section_of(&bytes);
	struct cfi_fde fde;
	struct cfi_position position = {0};
	cfi_fde_init(&fde, &section);
	assert_true(cfi_fde_next(&fde, &position));
	assert_int_equal(position.offset, 34);
	assert_true(fde.address == CODE && fde.size == 0x20 && fde.lsda.address == CODE + 7);
	assert_true(fde.cie.personality.address == 0x1234 && fde.cie.personality.indirect);
	assert_true(fde.cie.is_signal_frame && fde.cie.code_alignment == 4 && fde.cie.data_alignment == -4);
	assert_false(cfi_fde_next(&fde, &position));
}

TEST(an_fde_is_found_with_or_without_a_table)
{
	AUTO_VEC byte_vec bytes = {0};
	AUTO_VEC byte_vec header = {0};
	append_cie(&bytes);
	append(&header, BYTES(1, DW_EH_PE_udata4, DW_EH_PE_udata4, DW_EH_PE_datarel | DW_EH_PE_sdata4));
	append_u32(&header, SECTION);
	append_u32(&header, 5);
	const uint32_t header_address = 0x8000;
	for (uint32_t i = 0; i < 5; i++) {
		uint32_t address = CODE + 2 * i * CODE_SIZE;
		append_u32(&header, address - header_address);
		append_u32(&header, SECTION + append_fde(&bytes, address, BYTES(DW_CFA_nop)) - header_address);
	}
	struct cfi_section section = section_of(&bytes);
	// The second time, the table is cut short.
	for (size_t missing = 0; missing < 2; missing++) {
		struct cfi_index index;
		struct cursor header_bytes = cursor_over(header.items, header.count - missing);
		assert_true(cfi_index_read(&index, cfi_section_over(header_bytes, header_address)));
		assert_int_equal(index.eh_frame_address, SECTION);
		assert_int_equal(index.count, missing ? 0 : 5);
		struct cfi_fde fde;
		cfi_fde_init(&fde, &section);
		for (uint64_t address = CODE - 1; address < CODE + 11 * CODE_SIZE; address++) {
			uint64_t stretch = (address - CODE) / CODE_SIZE;
			bool is_covered = stretch < 10 && stretch % 2 == 0;
			assert_int_equal(cfi_index_find(&index, address, &fde), is_covered);
			assert_true(!is_covered || fde.address == CODE + stretch * CODE_SIZE);
		}
	}
}

TEST(rows_come_in_turn)
{
	AUTO(table_deinit) struct table table;
	table_init(&table,
		   BYTES(DW_CFA_advance_loc | 1, DW_CFA_def_cfa_offset_sf, 0x7e, DW_CFA_offset | FP, 2,
			 DW_CFA_offset_extended, 40, 3, DW_CFA_advance_loc | 0, DW_CFA_remember_state,
			 DW_CFA_advance_loc1, 3, DW_CFA_def_cfa, FP, 32, DW_CFA_restore | FP, DW_CFA_undefined, PC,
			 DW_CFA_GNU_args_size, 24, DW_CFA_advance_loc2, 4, 0, DW_CFA_restore_extended, PC,
			 DW_CFA_set_loc, 0x10, 0x10, 0, 0, DW_CFA_restore_state, DW_CFA_advance_loc4, 0, 0, 0, 1));
	const struct {
		uint64_t end, cfa_register, cfa_offset, fp_rule, pc_rule, arguments_size;
	} expected[] = {
		{1, SP, 8, CFI_SAME, CFI_AT_OFFSET, 0},
		{4, SP, 16, CFI_AT_OFFSET, CFI_AT_OFFSET, 0},
		{8, FP, 32, CFI_SAME, CFI_UNDEFINED, 24},
		{16, FP, 32, CFI_SAME, CFI_AT_OFFSET, 24},
		{CODE_SIZE, SP, 16, CFI_AT_OFFSET, CFI_AT_OFFSET, 24},
	};
	const struct cfi_row *row = &table.rows.row;
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		assert_true(cfi_rows_next(&table.rows));
		assert_int_equal(table.rows.start, CODE + (i ? expected[i - 1].end : 0));
		assert_int_equal(table.rows.end, CODE + expected[i].end);
		assert_int_equal(row->cfa.source_register, expected[i].cfa_register);
		assert_int_equal(row->cfa_offset, expected[i].cfa_offset);
		assert_int_equal(row->registers[FP].kind, expected[i].fp_rule);
		assert_int_equal(row->registers[PC].kind, expected[i].pc_rule);
		assert_int_equal(row->arguments_size, expected[i].arguments_size);
	}
	assert_false(cfi_rows_next(&table.rows) || table.rows.failed);
	assert_false(cfi_rows_seek(&table.rows, CODE));
}

TEST(a_damaged_program_keeps_the_rows_before_the_damage)
{
	uint8_t too_deep[2 + CFI_MAX_REMEMBERED] = {DW_CFA_advance_loc | 2};
	memset(too_deep + 1, DW_CFA_remember_state, sizeof(too_deep) - 1);
	const struct cursor programs[] = {
		BYTES(DW_CFA_advance_loc | 2, DW_CFA_high_user, 0),
		BYTES(DW_CFA_advance_loc | 2, DW_CFA_def_cfa, SP),
		BYTES(DW_CFA_advance_loc | 2, DW_CFA_expression, FP, 2, DW_OP_lit0),
		BYTES(DW_CFA_advance_loc | 2, DW_CFA_offset | FP, 0xff, 0xff, 0xff, 0xff, 1),
		cursor_over(too_deep, sizeof(too_deep)),
	};
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
		AUTO(table_deinit) struct table table;
		table_init(&table, programs[i]);
		assert_true(cfi_rows_seek(&table.rows, CODE + 1));
		assert_false(cfi_rows_seek(&table.rows, CODE + 9));
		assert_true(table.rows.failed && table.rows.start == CODE + 2);
	}
}

static bool evaluate(struct cursor expression, uint64_t *result)
{
	struct unwind_frame frame = some_frame();
	return cfi_evaluate(expression, &frame, &MEMORY, NULL, result);
}

TEST(expressions_are_evaluated)
{
	const struct {
		struct cursor expression;
		int64_t value;
	} cases[] = {
		{BYTES(DW_OP_const1s, 0xfe, DW_OP_const2u, 0, 1, DW_OP_mul), -512},
		{BYTES(DW_OP_const2s, 0xf7, 0xff, DW_OP_lit2, DW_OP_div, DW_OP_abs), 4},
		{BYTES(DW_OP_lit1, DW_OP_const1u, 63, DW_OP_shl, DW_OP_consts, 0x7f, DW_OP_div), INT64_MIN},
		{BYTES(DW_OP_const4s, 0xf0, 0xff, 0xff, 0xff, DW_OP_lit2, DW_OP_shra), -4},
		{BYTES(DW_OP_lit0, DW_OP_not, DW_OP_constu, 60, DW_OP_shr, DW_OP_lit4, DW_OP_mod), 3},
		{BYTES(DW_OP_lit12, DW_OP_lit10, DW_OP_and, DW_OP_lit1, DW_OP_or, DW_OP_lit3, DW_OP_xor), 10},
		{BYTES(DW_OP_lit1, DW_OP_neg, DW_OP_lit0, DW_OP_lt), 1},
		{BYTES(DW_OP_lit1, DW_OP_lit1, DW_OP_le, DW_OP_lit1, DW_OP_lit1, DW_OP_gt, DW_OP_ne), 1},
		{BYTES(DW_OP_lit1, DW_OP_lit2, DW_OP_ge, DW_OP_lit0, DW_OP_eq), 1},
		// 1 2 3 becomes 3 1 2.
		{BYTES(DW_OP_lit1, DW_OP_lit2, DW_OP_lit3, DW_OP_rot, DW_OP_minus, DW_OP_mul), -3},
		{BYTES(DW_OP_lit1, DW_OP_lit5, DW_OP_swap, DW_OP_over, DW_OP_minus, DW_OP_nop), -4},
		{BYTES(DW_OP_lit7, DW_OP_lit8, DW_OP_lit9, DW_OP_drop, DW_OP_pick, 1), 7},
		{BYTES(DW_OP_breg0 + SP, 8, DW_OP_deref, DW_OP_plus_uconst, 3), 2 * (STACK + 8) + 3},
		{BYTES(DW_OP_bregx, SP, 9, DW_OP_deref_size, 1, DW_OP_reg3, DW_OP_plus), 18 + 103},
		// Counts down from 3.
		{BYTES(DW_OP_lit3, DW_OP_lit1, DW_OP_minus, DW_OP_dup, DW_OP_bra, 0xfa, 0xff), 0},
		{BYTES(DW_OP_lit3, DW_OP_skip, 1, 0, DW_OP_lit4), 3},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t result;
		assert_true(evaluate(cases[i].expression, &result));
		assert_int_equal(result, cases[i].value);
	}
}

TEST(bad_expressions_fail)
{
	const struct cursor expressions[] = {
		BYTES(DW_OP_nop),
		BYTES(DW_OP_lit1, DW_OP_plus),
		BYTES(DW_OP_lit1, DW_OP_swap),
		BYTES(DW_OP_lit1, DW_OP_pick, 1),
		BYTES(DW_OP_lit1, DW_OP_lit0, DW_OP_div),
		BYTES(DW_OP_lit1, DW_OP_lit0, DW_OP_mod),
		BYTES(DW_OP_lit1, DW_OP_deref),
		BYTES(DW_OP_breg0 + SP, 0, DW_OP_deref_size, 9),
		BYTES(DW_OP_breg1, 0),
		BYTES(DW_OP_breg31, 0),
		BYTES(DW_OP_const4u, 1),
		BYTES(DW_OP_lit1, DW_OP_lit1, DW_OP_call_frame_cfa),
		BYTES(DW_OP_lit1, DW_OP_skip, 1, 0),
		BYTES(DW_OP_lit1, DW_OP_skip, 0xfb, 0xff),
		BYTES(DW_OP_lit1, DW_OP_skip, 0xfc, 0xff), // pushes for ever
		BYTES(DW_OP_lit1, DW_OP_skip, 0xfd, 0xff), // spins
		BYTES(DW_OP_lit1, DW_OP_bra),
	};
	for (size_t i = 0; i < ARRAY_SIZE(expressions); i++)
		assert_false(evaluate(expressions[i], &(uint64_t){0}));
}

static enum cfi_outcome step_by(struct cursor program, struct unwind_frame *frame)
{
	AUTO(table_deinit) struct table table;
	table_init(&table, program);
	*frame = some_frame();
	assert_true(cfi_rows_seek(&table.rows, unwind_frame_address(frame)));
	return cfi_step(&table.fde.cie, &table.rows.row, &MEMORY, frame);
}

TEST(a_step_applies_every_kind_of_rule)
{
	struct unwind_frame frame;
	struct cursor program =
		BYTES(DW_CFA_def_cfa_expression, 2, DW_OP_breg0 + SP, 32, DW_CFA_register, 2, 3, DW_CFA_register, 3, 2,
		      DW_CFA_offset_extended_sf, 4, 0x7f, DW_CFA_GNU_negative_offset_extended, 5, 2, DW_CFA_val_offset,
		      8, 1, DW_CFA_val_offset_sf, 9, 0x7f, DW_CFA_expression, 10, 2, DW_OP_plus_uconst, 24,
		      DW_CFA_val_expression, 11, 2, DW_OP_plus_uconst, 24, DW_CFA_undefined, 12, DW_CFA_offset | 13, 9,
		      DW_CFA_offset | 14, 2, DW_CFA_same_value, 14);
	assert_int_equal(step_by(program, &frame), CFI_STEPPED);
	const uint64_t cfa = STACK + 32;
	// 0 stands for unknown.
	const uint64_t expected[MACHINE_DWARF_REGISTERS] = {
		[0] = 100,       [2] = 103,  [3] = 102,     [4] = 2 * (cfa + 8),  [5] = 2 * (cfa + 16),
		[FP] = 100 + FP, [SP] = cfa, [8] = cfa - 8, [9] = cfa + 8,        [10] = 2 * (cfa + 24),
		[11] = cfa + 24, [14] = 114, [15] = 115,    [PC] = 2 * (cfa - 8),
	};
	for (unsigned number = 0; number < MACHINE_DWARF_REGISTERS; number++) {
		uint64_t value = 0;
		unwind_frame_get(&frame, number, &value);
		assert_int_equal(value, expected[number]);
	}
}

TEST(a_step_without_a_caller_changes_nothing)
{
	const struct {
		struct cursor program;
		enum cfi_outcome outcome;
	} cases[] = {
		{BYTES(DW_CFA_undefined, PC), CFI_OUTERMOST},
		{BYTES(DW_CFA_val_expression, PC, 1, DW_OP_lit0), CFI_OUTERMOST},
		{BYTES(DW_CFA_same_value, PC), CFI_STUCK},
		{BYTES(DW_CFA_def_cfa_register, 1), CFI_STUCK},
		{BYTES(DW_CFA_def_cfa_offset, 0), CFI_STUCK},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct unwind_frame frame, before = some_frame();
		assert_int_equal(step_by(cases[i].program, &frame), cases[i].outcome);
		assert_memory_equal(frame.registers, before.registers, sizeof(frame.registers));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(pointers_are_read_in_every_encoding),
		cmocka_unit_test(an_entry_may_have_a_long_length_and_every_augmentation),
		cmocka_unit_test(an_fde_is_found_with_or_without_a_table),
		cmocka_unit_test(rows_come_in_turn),
		cmocka_unit_test(a_damaged_program_keeps_the_rows_before_the_damage),
		cmocka_unit_test(expressions_are_evaluated),
		cmocka_unit_test(bad_expressions_fail),
		cmocka_unit_test(a_step_applies_every_kind_of_rule),
		cmocka_unit_test(a_step_without_a_caller_changes_nothing),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
