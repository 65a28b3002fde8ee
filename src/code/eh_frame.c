#include "code/eh_frame.h"

#include <dwarf.h>

#include "unwind/cfi_rows.h"

// It runs to the end of the segment.
static struct cfi_section section_at(const struct binary *binary, uint64_t address)
{
	return cfi_section_over(binary_at(binary, address), address);
}

// Everything that it takes to go through the rows of FDEs. It points into itself.
struct reader {
	struct cfi_section section;
	struct cfi_fde fde;
	struct cfi_rows rows;
};

static void reader_init(struct reader *reader, const struct binary *binary)
{
	reader->section = section_at(binary, binary->eh_frame_address);
	cfi_fde_init(&reader->fde, &reader->section);
	cfi_rows_init(&reader->rows);
}

static bool reader_init_at(struct reader *reader, const struct binary *binary, const struct frame *frame)
{
	reader_init(reader, binary);
	return cfi_fde_read(&reader->fde, frame->offset);
}

static bool cfa_is_based_on(const struct cfi_row *row, uint32_t number)
{
	return row->cfa.kind == CFI_IN_REGISTER && row->cfa.source_register == number;
}

// Recognises the one expression that compilers write, after realigning the stack: the word at a distance below the
// frame pointer.
static bool cfa_is_saved_below_fp(const struct cfi_cie *cie, const struct cfi_row *row, uint64_t *distance)
{
	if (row->cfa.kind != CFI_IS_EXPRESSION)
		return false;
	struct cursor expression = cfi_rule_expression(cie, row->cfa);
	bool from_fp = cursor_u8(&expression) == DW_OP_breg0 + MACHINE_DWARF_FP;
	*distance = -(uint64_t)cursor_sleb(&expression);
	return from_fp && cursor_u8(&expression) == DW_OP_deref && !cursor_left(&expression);
}

static uint32_t fp_slot_of(const struct cfi_row *row)
{
	struct cfi_rule rule = row->registers[MACHINE_DWARF_FP];
	uint64_t slot = -(uint64_t)rule.offset / sizeof(uint64_t);
	return rule.kind == CFI_AT_OFFSET && slot <= UNWIND_MAX_SLOT ? (uint32_t)slot : 0;
}

static struct unwind_row compact_row(const struct cfi_cie *cie, const struct cfi_row *row, uint32_t start)
{
	if (cie->is_signal_frame)
		return (struct unwind_row){.start = start, .kind = UNWIND_SIGNAL};
	uint64_t offset = (uint64_t)row->cfa_offset;
	enum unwind_kind kind = UNWIND_END;
	if (cfa_is_based_on(row, MACHINE_DWARF_SP))
		kind = UNWIND_SP;
	else if (cfa_is_based_on(row, MACHINE_DWARF_FP))
		kind = UNWIND_FP;
	else if (cfa_is_saved_below_fp(cie, row, &offset))
		kind = UNWIND_SAVED;
	if (kind == UNWIND_END || offset > UNWIND_MAX_OFFSET || cfi_row_is_outermost(cie, row))
		return (struct unwind_row){.start = start, .kind = UNWIND_END};
	return (struct unwind_row){
		.start = start,
		.kind = kind,
		.fp_slot = kind == UNWIND_SAVED ? 0 : fp_slot_of(row),
		.offset = (uint32_t)offset,
	};
}

void eh_frame_rows(const struct binary *binary, const struct frame *frame, unwind_row_vec *out)
{
	struct reader reader;
	if (!reader_init_at(&reader, binary, frame))
		return;
	struct cfi_rows *rows = &reader.rows;
	uint64_t end = frame->address + frame->size;
	cfi_rows_begin(rows, &reader.fde);
	while (rows->end < end && cfi_rows_next(rows))
		VEC_PUSH(out, compact_row(&reader.fde.cie, &rows->row, (uint32_t)(rows->start - binary->code_start)));
	if (rows->failed)
		end = rows->start;
	VEC_PUSH(out, (struct unwind_row){.start = (uint32_t)(end - binary->code_start), .kind = UNWIND_END});
}

ALWAYS_INLINE enum frame_shape shape_at(struct reader *reader, uint64_t address)
{
	const struct cfi_cie *cie = &reader->fde.cie;
	if (cie->is_signal_frame)
		return FRAME_SIGNAL;
	cfi_rows_begin(&reader->rows, &reader->fde);
	if (!cfi_rows_seek(&reader->rows, address))
		return FRAME_UNKNOWN;
	const struct cfi_row *row = &reader->rows.row;
	if (cfi_row_is_outermost(cie, row))
		return FRAME_OUTERMOST;
	bool is_empty = cfa_is_based_on(row, MACHINE_DWARF_SP) && row->cfa_offset == MACHINE_CALL_FRAME_SIZE;
	return is_empty ? FRAME_EMPTY : FRAME_BUILT;
}

void eh_frame_load(struct binary *binary)
{
	struct reader reader;
	reader_init(&reader, binary);
	// An entry's offset must fit in a struct frame.
	reader.section.size = MIN(reader.section.size, MIN(binary->eh_frame_size, MAX_CODE_SPAN));
	struct cfi_fde *fde = &reader.fde;
	struct cfi_position position = {0};
	while (cfi_fde_next(fde, &position)) {
		const struct code_range *range = binary_code_range(binary, fde->address);
		if (!fde->size || !range || range->linkage)
			continue;
		struct frame frame = {
			.address = fde->address,
			.size = (uint32_t)MIN(fde->size, range->end - fde->address),
			.offset = (uint32_t)position.offset,
			.starts_empty = shape_at(&reader, fde->address) == FRAME_EMPTY,
			.has_handlers = fde->lsda.address != 0,
		};
		VEC_PUSH(&binary->frames, frame);
	}
	binary_release_pages(binary, reader.section.bytes, reader.section.size);
}

static const struct frame *frame_of(const struct binary *binary, const struct function *function)
{
	return function->frame == NO_INDEX ? NULL : &binary->frames.items[function->frame];
}

enum frame_shape eh_frame_shape(const struct binary *binary, const struct function *function, uint64_t address)
{
	const struct frame *frame = frame_of(binary, function);
	if (!frame)
		return FRAME_UNKNOWN;
	if (frame->starts_empty && frame->address == address)
		return FRAME_EMPTY;
	struct reader reader;
	if (!reader_init_at(&reader, binary, frame) || !cfi_fde_covers(&reader.fde, address))
		return FRAME_UNKNOWN;
	return shape_at(&reader, address);
}

// The LSDA is in the form that gcc's personality routines read, as do those of LLVM and Rust.
static bool read_landing_pads(const struct cfi_section *lsda, const struct cfi_fde *fde, address_vec *pads)
{
	struct cursor header = cfi_section_from(lsda, 0);
	struct cfi_pointer base = {.address = fde->address};
	uint8_t base_encoding = cursor_u8(&header);
	if (base_encoding != DW_EH_PE_omit)
		base = cfi_read_pointer(lsda, &header, base_encoding, fde->address);
	bool has_type_table = cursor_u8(&header) != DW_EH_PE_omit;
	if (has_type_table)
		cursor_uleb(&header); // its offset
	uint8_t encoding = cursor_u8(&header);
	struct cursor sites = cursor_slice(&header, cursor_uleb(&header));
	while (cursor_left(&sites)) {
		uint64_t start = cfi_read_number(&sites, encoding);
		// clang's split functions share one length among several tables.
		if (start >= fde->size)
			break;
		cfi_read_number(&sites, encoding); // the site's length
		uint64_t pad = cfi_read_number(&sites, encoding);
		cursor_uleb(&sites); // its action
		if (pad)
			VEC_PUSH(pads, base.address + pad);
	}
	return !header.failed && !sites.failed && !base.indirect;
}

bool eh_frame_landing_pads(const struct binary *binary, const struct function *function, address_vec *pads)
{
	const struct frame *frame = frame_of(binary, function);
	struct reader reader;
	if (!frame || !frame->has_handlers || !reader_init_at(&reader, binary, frame))
		return true;
	struct cfi_section lsda = section_at(binary, reader.fde.lsda.address);
	return !reader.fde.lsda.indirect && read_landing_pads(&lsda, &reader.fde, pads);
}
