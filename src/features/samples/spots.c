#include "features/samples/spots.h"

#include "code/binary.h"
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

static bool is_first_of_its_stack(const struct binary *binary, const struct function *function)
{
	static const char *const names[] = {"runtime.goexit", "runtime.mstart", "runtime.rt0_go", "runtime.clone"};
	const char *name = function->symbol == NO_INDEX ? "" : binary->symbols.items[function->symbol].name;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		size_t length = strlen(names[i]);
		if (!strncmp(name, names[i], length) && (!name[length] || name[length] == '.'))
			return true;
	}
	return false;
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
		spot->step = is_first_of_its_stack(binary, function) ? STEP_OUTERMOST : STEP_NOWHERE;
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
	const struct binary *binary = spot->module->table->binary;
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

const struct spot *spots_find(struct spots *spots, const struct known_module *module, uint64_t address)
{
	uint64_t key = hash_mix(hash_mix(0, (uintptr_t)module), address);
	uint32_t index = map_get(&spots->index_by_key, key);
	if (index != NO_INDEX) {
		const struct spot *known = &spots->spots.items[index];
		if (known->module == module && known->address == address)
			return known;
	}
	if (spots->spots.count == MOST_SPOTS) {
		spots->spots.count = 0;
		map_clear(&spots->index_by_key);
	}
	map_put(&spots->index_by_key, key, (uint32_t)spots->spots.count);
	VEC_PUSH(&spots->spots, (struct spot){.module = module, .address = address});
	describe(&VEC_LAST(&spots->spots));
	return &VEC_LAST(&spots->spots);
}
