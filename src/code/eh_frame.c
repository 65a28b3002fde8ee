#include "code/eh_frame.h"

#include <dwarf.h>

#include "arch/machine.h"
#include "code/load.h"
#include "code/unwind_table.h"

// A cursor that knows its address, as relative pointers need.
struct reader {
	struct cursor bytes;
	uint64_t end_address;
};

struct common_entry {
	uint64_t code_alignment, return_register;
	int64_t data_alignment;
	uint8_t address_encoding, handler_data_encoding;
	bool augmented, signal;
	struct cursor program;
};

// It starts zeroed. Reading another into it is quicker if they share their common entry.
struct frame_entry {
	struct common_entry common;
	uint64_t common_address;
	uint64_t address, size, handler_data;
	struct cursor program;
};

static struct reader reader_at(const struct binary *binary, uint64_t address)
{
	struct cursor bytes = binary_at(binary, address);
	return (struct reader){bytes, address + cursor_left(&bytes)};
}

static uint64_t reader_address(const struct reader *reader)
{
	return reader->end_address - cursor_left(&reader->bytes);
}

ALWAYS_INLINE struct reader reader_slice(struct reader *reader, uint64_t size)
{
	struct cursor bytes = cursor_slice(&reader->bytes, size);
	return (struct reader){bytes, reader_address(reader)};
}

ALWAYS_INLINE uint64_t read_value(struct cursor *bytes, uint8_t encoding)
{
	switch (encoding & 0x0f) {
	case DW_EH_PE_uleb128:
		return cursor_uleb(bytes);
	case DW_EH_PE_sleb128:
		return (uint64_t)cursor_sleb(bytes);
	case DW_EH_PE_udata2:
		return cursor_unsigned(bytes, 2);
	case DW_EH_PE_sdata2:
		return (uint64_t)(int16_t)cursor_unsigned(bytes, 2);
	case DW_EH_PE_udata4:
		return cursor_u32(bytes);
	case DW_EH_PE_sdata4:
		return (uint64_t)(int32_t)cursor_u32(bytes);
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return cursor_u64(bytes);
	default:
		cursor_fail(bytes);
		return 0;
	}
}

ALWAYS_INLINE uint64_t read_pointer(struct reader *reader, uint8_t encoding)
{
	if (encoding == DW_EH_PE_omit)
		return 0;
	uint64_t address = reader_address(reader), value = read_value(&reader->bytes, encoding);
	return value && (encoding & 0x70) == DW_EH_PE_pcrel ? address + value : value;
}

static bool read_common_entry(const struct binary *binary, uint64_t address, struct common_entry *common)
{
	struct reader all = reader_at(binary, address);
	struct reader reader = reader_slice(&all, cursor_u32(&all.bytes));
	if (cursor_u32(&reader.bytes) != 0)
		return false;
	uint8_t version = cursor_u8(&reader.bytes);
	const char *augmentation = cursor_string(&reader.bytes);
	*common = (struct common_entry){.handler_data_encoding = DW_EH_PE_omit, .augmented = *augmentation == 'z'};
	common->code_alignment = cursor_uleb(&reader.bytes);
	common->data_alignment = cursor_sleb(&reader.bytes);
	common->return_register = version == 1 ? cursor_u8(&reader.bytes) : cursor_uleb(&reader.bytes);
	struct reader data = reader_slice(&reader, common->augmented ? cursor_uleb(&reader.bytes) : 0);
	for (; *augmentation; augmentation++) {
		if (*augmentation == 'R')
			common->address_encoding = cursor_u8(&data.bytes);
		else if (*augmentation == 'L')
			common->handler_data_encoding = cursor_u8(&data.bytes);
		else if (*augmentation == 'P')
			read_pointer(&data, cursor_u8(&data.bytes));
		else if (*augmentation == 'S')
			common->signal = true;
	}
	common->program = reader.bytes;
	return !reader.bytes.failed && !data.bytes.failed;
}

static bool read_frame_entry(const struct binary *binary, uint64_t offset, struct frame_entry *entry)
{
	struct reader all = reader_at(binary, binary->eh_frame_address + offset);
	struct reader reader = reader_slice(&all, cursor_u32(&all.bytes));
	uint64_t here = reader_address(&reader), back = cursor_u32(&reader.bytes);
	if (!back)
		return false;
	if (!entry->common_address || entry->common_address != here - back) {
		entry->common_address = 0;
		if (!read_common_entry(binary, here - back, &entry->common))
			return false;
		entry->common_address = here - back;
	}
	entry->address = read_pointer(&reader, entry->common.address_encoding);
	entry->size = read_value(&reader.bytes, entry->common.address_encoding);
	struct reader data = reader_slice(&reader, entry->common.augmented ? cursor_uleb(&reader.bytes) : 0);
	entry->handler_data = read_pointer(&data, entry->common.handler_data_encoding);
	entry->program = reader.bytes;
	return !reader.bytes.failed;
}

uint64_t eh_frame_from_header(const struct binary *binary, uint64_t header_address)
{
	struct reader reader = reader_at(binary, header_address);
	const uint8_t *header = cursor_take(&reader.bytes, 4);
	return header ? read_pointer(&reader, header[1]) : 0;
}

enum {
	EXPRESSION = UINT16_MAX,
	SAVED_BELOW_FP = UINT16_MAX - 1, // the one expression that compilers write, after realigning the stack
	MAX_REMEMBERED = 16
};

// The part of an unwind table's row that says where the frame begins, and where the frame pointer was saved.
struct row {
	uint64_t base_register, offset, fp_offset;
	bool outermost;
};

struct interpreter {
	const struct common_entry *common;
	uint64_t address;
	struct row row, remembered[MAX_REMEMBERED];
	size_t depth;
};

static void skip_register_rule(uint8_t operation, struct cursor *program)
{
	switch (operation) {
	case DW_CFA_nop:
		break;
	case DW_CFA_restore_extended:
	case DW_CFA_same_value:
	case DW_CFA_GNU_args_size:
		cursor_uleb(program);
		break;
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
	case DW_CFA_register:
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
	case DW_CFA_GNU_negative_offset_extended:
		cursor_uleb(program);
		cursor_uleb(program);
		break;
	case DW_CFA_expression:
	case DW_CFA_val_expression:
		cursor_uleb(program);
		cursor_take(program, cursor_uleb(program));
		break;
	default:
		cursor_fail(program);
	}
}

static void read_expression(struct row *row, struct cursor expression)
{
	bool from_fp = cursor_u8(&expression) == DW_OP_breg0 + MACHINE_DWARF_FP;
	row->offset = (uint64_t)-cursor_sleb(&expression);
	row->base_register = from_fp && cursor_u8(&expression) == DW_OP_deref && !cursor_left(&expression)
				     ? SAVED_BELOW_FP
				     : EXPRESSION;
}

static void step_extended(struct interpreter *state, uint8_t operation, struct cursor *program)
{
	switch (operation) {
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		state->address += cursor_unsigned(program, 1U << (operation - DW_CFA_advance_loc1)) *
				  state->common->code_alignment;
		break;
	case DW_CFA_def_cfa:
		state->row.base_register = cursor_uleb(program);
		state->row.offset = cursor_uleb(program);
		break;
	case DW_CFA_def_cfa_sf:
		state->row.base_register = cursor_uleb(program);
		__attribute__((fallthrough));
	case DW_CFA_def_cfa_offset_sf:
		state->row.offset = (uint64_t)cursor_sleb(program) * (uint64_t)state->common->data_alignment;
		break;
	case DW_CFA_def_cfa_register:
		state->row.base_register = cursor_uleb(program);
		break;
	case DW_CFA_def_cfa_offset:
		state->row.offset = cursor_uleb(program);
		break;
	case DW_CFA_def_cfa_expression:
		read_expression(&state->row, cursor_slice(program, cursor_uleb(program)));
		break;
	case DW_CFA_undefined:
		state->row.outermost |= cursor_uleb(program) == state->common->return_register;
		break;
	case DW_CFA_remember_state:
		if (state->depth == MAX_REMEMBERED)
			cursor_fail(program);
		else
			state->remembered[state->depth++] = state->row;
		break;
	case DW_CFA_restore_state:
		if (state->depth)
			state->row = state->remembered[--state->depth];
		break;
	default:
		skip_register_rule(operation, program);
	}
}

static void step(struct interpreter *state, struct cursor *program)
{
	uint8_t operation = cursor_u8(program), operand = operation & 0x3f;
	uint64_t offset = (operation & 0xc0) == DW_CFA_offset ? cursor_uleb(program) : 0;
	if ((operation & 0xc0) == DW_CFA_advance_loc)
		state->address += operand * state->common->code_alignment;
	else if (!(operation & 0xc0))
		step_extended(state, operation, program);
	else if (operand == MACHINE_DWARF_FP)
		state->row.fp_offset = -(offset * (uint64_t)state->common->data_alignment);
}

static bool run_until(struct interpreter *state, struct cursor program, uint64_t address)
{
	while (cursor_left(&program) && state->address <= address)
		step(state, &program);
	return !program.failed;
}

static struct unwind_row compile_row(const struct interpreter *state, uint32_t start)
{
	const struct row *row = &state->row;
	if (state->common->signal)
		return (struct unwind_row){.start = start, UNWIND_SIGNAL};
	enum unwind_kind kind = row->base_register == MACHINE_DWARF_SP   ? UNWIND_SP
				: row->base_register == MACHINE_DWARF_FP ? UNWIND_FP
				: row->base_register == SAVED_BELOW_FP   ? UNWIND_SAVED
									 : UNWIND_END;
	if (row->outermost || !kind || row->offset > UNWIND_MAX_OFFSET)
		return (struct unwind_row){.start = start, UNWIND_END};
	uint64_t slot = kind != UNWIND_SAVED && row->fp_offset / 8 <= UNWIND_MAX_SLOT ? row->fp_offset / 8 : 0;
	return (struct unwind_row){.start = start, kind & 7, slot & UNWIND_MAX_SLOT, row->offset & UNWIND_MAX_OFFSET};
}

void eh_frame_rows(const struct binary *binary, const struct frame *frame, unwind_row_vec *rows)
{
	struct frame_entry entry = {0};
	if (!read_frame_entry(binary, frame->offset, &entry))
		return;
	struct interpreter state = {.common = &entry.common, .address = entry.address};
	run_until(&state, entry.common.program, UINT64_MAX);
	uint64_t end = frame->address + frame->size;
	for (uint64_t at = frame->address; at < end && state.address >= at;
	     at = state.address > at ? state.address : end) {
		while (cursor_left(&entry.program) && state.address <= at)
			step(&state, &entry.program);
		if (entry.program.failed)
			state.row.outermost = true;
		VEC_PUSH(rows, compile_row(&state, (uint32_t)(at - binary->code_start)));
	}
	VEC_PUSH(rows, (struct unwind_row){.start = (uint32_t)(end - binary->code_start), UNWIND_END});
}

static bool entry_of(const struct binary *binary, const struct function *function, struct frame_entry *entry)
{
	return function->frame != NO_INDEX &&
	       read_frame_entry(binary, binary->frames.items[function->frame].offset, entry);
}

static enum frame_shape shape_at(const struct frame_entry *entry, uint64_t address)
{
	if (entry->common.signal)
		return FRAME_SIGNAL;
	struct interpreter state;
	state.common = &entry->common;
	state.address = entry->address;
	state.row = (struct row){0};
	state.depth = 0;
	if (!run_until(&state, entry->common.program, address) || !run_until(&state, entry->program, address))
		return FRAME_UNKNOWN;
	if (state.row.outermost)
		return FRAME_OUTERMOST;
	bool empty = state.row.base_register == MACHINE_DWARF_SP && state.row.offset == MACHINE_CALL_FRAME_SIZE;
	return empty ? FRAME_EMPTY : FRAME_BUILT;
}

void frames_load(struct binary *binary)
{
	struct cursor all = binary_at(binary, binary->eh_frame_address);
	struct cursor section = cursor_slice(&all, MIN(MIN(binary->eh_frame_size, MAX_CODE_SPAN), cursor_left(&all))),
		      rest = section;
	struct frame_entry entry = {0};
	for (uint32_t offset = 0, length; (length = cursor_u32(&rest)) && cursor_take(&rest, length);
	     offset += 4 + length) {
		if (!read_frame_entry(binary, offset, &entry) || !entry.size)
			continue;
		const struct code_range *range = binary_code_range(binary, entry.address);
		if (range && !range->linkage)
			VEC_PUSH(&binary->frames,
				 (struct frame){entry.address, (uint32_t)MIN(entry.size, range->end - entry.address),
						offset % MAX_CODE_SPAN, shape_at(&entry, entry.address) == FRAME_EMPTY,
						entry.handler_data != 0});
	}
	binary_release_pages(binary, section.at, cursor_left(&section));
}

enum frame_shape eh_frame_shape(const struct binary *binary, const struct function *function, uint64_t address)
{
	const struct frame *frame = function->frame == NO_INDEX ? NULL : &binary->frames.items[function->frame];
	if (frame && frame->starts_empty && frame->address == address)
		return FRAME_EMPTY;
	struct frame_entry entry = {0};
	return entry_of(binary, function, &entry) && address - entry.address < entry.size ? shape_at(&entry, address)
											  : FRAME_UNKNOWN;
}

bool eh_frame_landing_pads(const struct binary *binary, const struct function *function, address_vec *pads)
{
	if (function->frame == NO_INDEX || !binary->frames.items[function->frame].has_handlers)
		return true;
	struct frame_entry entry = {0};
	if (!entry_of(binary, function, &entry))
		return true;
	struct reader reader = reader_at(binary, entry.handler_data);
	uint8_t base_encoding = cursor_u8(&reader.bytes);
	uint64_t base = base_encoding == DW_EH_PE_omit ? entry.address : read_pointer(&reader, base_encoding);
	if (cursor_u8(&reader.bytes) != DW_EH_PE_omit)
		cursor_uleb(&reader.bytes); // the type table's offset
	uint8_t encoding = cursor_u8(&reader.bytes);
	struct cursor sites = cursor_slice(&reader.bytes, cursor_uleb(&reader.bytes));
	while (cursor_left(&sites)) {
		uint64_t start = read_value(&sites, encoding);
		// clang's split functions share one length among several tables.
		if (start >= entry.size)
			break;
		read_value(&sites, encoding);
		uint64_t pad = read_value(&sites, encoding);
		cursor_uleb(&sites);
		if (pad)
			VEC_PUSH(pads, base + pad);
	}
	return !reader.bytes.failed && !sites.failed;
}
