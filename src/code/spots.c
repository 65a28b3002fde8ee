#include "code/spots.h"

#include "code/hooks.h"

enum {
	MOST_SPOTS = 1 << 15
};

void spots_deinit(struct spots *spots)
{
	VEC_FREE(&spots->spots);
	map_deinit(&spots->index_by_key);
}

// Calls are of whole functions, so a cold part goes by its parent's name.
static uint32_t owner_of(const struct binary *binary, uint32_t index)
{
	const struct function *part = &binary->functions.items[index];
	bool may_be_cold = part->symbol == NO_INDEX || binary->symbols.items[part->symbol].cold;
	if (!part->fragment || !may_be_cold || part->frame == NO_INDEX || part->frame == 0)
		return index;
	uint32_t parent = binary_function_at(binary, binary->frames.items[part->frame - 1].address);
	return parent != NO_INDEX && function_may_be_cold_part_of(part, &binary->functions.items[parent]) ? parent
													  : index;
}

static void take_language_row(struct spot *spot, const struct binary *binary, const struct function *function)
{
	AUTO_VEC unwind_row_vec rows = {0};
	binary->language->frame_rows(binary, function, &rows);
	size_t before = COUNT_UP_TO(rows.items, rows.count, start, spot->address - binary->code_start);
	if (before && rows.items[before - 1].kind == UNWIND_SP) {
		spot->step = STEP_BY_SIZE;
		spot->frame_size = rows.items[before - 1].offset;
	} else {
		spot->step = binary->language->begins_stack(binary, function) ? STEP_OUTERMOST : STEP_NOWHERE;
	}
}

static bool take_rules(struct spot *spot, const struct binary *binary, const struct function *function)
{
	if (function->frame == NO_INDEX)
		return false;
	struct cfi_section section =
		cfi_section_over(binary_at(binary, binary->eh_frame_address), binary->eh_frame_address);
	struct cfi_fde fde;
	cfi_fde_init(&fde, &section);
	if (!cfi_fde_read(&fde, binary->frames.items[function->frame].offset) || !cfi_fde_covers(&fde, spot->address))
		return false;
	struct cfi_rows rows;
	cfi_rows_init(&rows);
	cfi_rows_begin(&rows, &fde);
	if (!cfi_rows_seek(&rows, spot->address))
		return false;
	spot->step = STEP_BY_RULES;
	spot->cie = fde.cie;
	spot->row = rows.row;
	return true;
}

static void describe(struct spot *spot)
{
	const struct binary *binary = spot->binary;
	const struct code_range *range = binary_code_range(binary, spot->address);
	uint32_t index = binary_function_at(binary, spot->address);
	const struct function *function = index == NO_INDEX ? NULL : &binary->functions.items[index];
	spot->function = function ? owner_of(binary, index) : NO_INDEX;
	spot->is_linkage = range && range->linkage;

	if (function && function->language_record) {
		take_language_row(spot, binary, function);
	} else if (!function || !take_rules(spot, binary, function)) {
		bool has_no_frame_yet = spot->is_linkage || (function && spot->address == function->address);
		spot->step = has_no_frame_yet ? STEP_BY_SIZE : STEP_BY_FRAME_POINTER;
		spot->frame_size = MACHINE_CALL_FRAME_SIZE;
	}
}

const struct spot *spots_find(struct spots *spots, const struct binary *binary, uint64_t address)
{
	uint64_t key = hash_mix(hash_mix(0, (uintptr_t)binary), address);
	uint32_t index = map_get(&spots->index_by_key, key);
	if (index != NO_INDEX) {
		const struct spot *known = &spots->spots.items[index];
		if (known->binary == binary && known->address == address)
			return known;
	}
	if (spots->spots.count == MOST_SPOTS) {
		spots->spots.count = 0;
		map_clear(&spots->index_by_key);
	}
	map_put(&spots->index_by_key, key, (uint32_t)spots->spots.count);
	VEC_PUSH(&spots->spots, (struct spot){.binary = binary, .address = address});
	describe(&VEC_LAST(&spots->spots));
	return &VEC_LAST(&spots->spots);
}

// The return address is the word below the caller's stack pointer. Only the frame pointer is taken to be kept.
static enum cfi_outcome step_to(uint64_t caller_sp, const struct unwind_memory *memory, struct unwind_frame *frame)
{
	uint64_t pc;
	if (!memory->read(memory->context, caller_sp - MACHINE_CALL_FRAME_SIZE, sizeof(pc), &pc))
		return CFI_STUCK;
	frame->known &= UINT64_C(1) << MACHINE_DWARF_FP;
	frame->interrupted = false;
	unwind_frame_set(frame, MACHINE_DWARF_PC, pc);
	unwind_frame_set(frame, MACHINE_DWARF_SP, caller_sp);
	return CFI_STEPPED;
}

static enum cfi_outcome step_by_frame_pointer(const struct unwind_memory *memory, struct unwind_frame *frame)
{
	uint64_t fp, caller_fp;
	if (!unwind_frame_get(frame, MACHINE_DWARF_FP, &fp) || fp < frame->registers[MACHINE_DWARF_SP] ||
	    !memory->read(memory->context, fp, sizeof(caller_fp), &caller_fp))
		return CFI_STUCK;
	unwind_frame_set(frame, MACHINE_DWARF_FP, caller_fp);
	return step_to(fp + sizeof(caller_fp) + MACHINE_CALL_FRAME_SIZE, memory, frame);
}

// After its pop, a register's rule may still point below the stack pointer, where the copy does not reach. The register
// itself is right again by then.
static enum cfi_outcome step_by_rules(const struct spot *spot, const struct unwind_memory *memory,
				      struct unwind_frame *frame)
{
	struct cfi_rule rule = spot->row.registers[MACHINE_DWARF_FP];
	uint64_t sp = frame->registers[MACHINE_DWARF_SP], fp = 0;
	bool knew_fp = unwind_frame_get(frame, MACHINE_DWARF_FP, &fp);
	enum cfi_outcome outcome = cfi_step(&spot->cie, &spot->row, memory, frame);
	bool was_popped = rule.kind == CFI_AT_OFFSET && frame->registers[MACHINE_DWARF_SP] + (uint64_t)rule.offset < sp;
	if (outcome == CFI_STEPPED && knew_fp && was_popped)
		unwind_frame_set(frame, MACHINE_DWARF_FP, fp);
	return outcome;
}

enum cfi_outcome spot_step(const struct spot *spot, const struct unwind_memory *memory, struct unwind_frame *frame)
{
	switch (spot ? spot->step : STEP_BY_FRAME_POINTER) {
	case STEP_BY_RULES:
		return step_by_rules(spot, memory, frame);
	case STEP_BY_SIZE:
		return step_to(frame->registers[MACHINE_DWARF_SP] + spot->frame_size, memory, frame);
	case STEP_BY_FRAME_POINTER:
		return step_by_frame_pointer(memory, frame);
	case STEP_OUTERMOST:
		return CFI_OUTERMOST;
	default:
		return CFI_STUCK;
	}
}
