#include "code/units.h"

#include <dwarf.h>
#include <gelf.h>

static int compare_ranges(const void *a, const void *b)
{
	return COMPARE(((const struct unit_range *)a)->start, ((const struct unit_range *)b)->start);
}

static uint64_t find_code_start(Elf *elf)
{
	uint64_t start = UINT64_MAX;
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR) && header.sh_addr)
			start = MIN(start, header.sh_addr);
	return start == UINT64_MAX ? 1 : start;
}

void units_init(struct units *units, struct dwarf_file file)
{
	*units = (struct units){.file = file};
	if (!file.dwarf)
		return;
	units->code_start = find_code_start(dwarf_getelf(file.dwarf));
	Dwarf_Die die;
	uint8_t type;
	for (Dwarf_CU *unit = NULL; !dwarf_get_units(file.dwarf, unit, &unit, NULL, &type, &die, NULL);) {
		Dwarf_Addr base, start, end;
		for (ptrdiff_t at = 0; type && (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;)
			if (start < end && start >= units->code_start)
				VEC_PUSH(&units->ranges, (struct unit_range){start, end, die});
	}
	VEC_SORT(&units->ranges, compare_ranges);
}

void units_deinit(struct units *units)
{
	dwarf_file_deinit(&units->file);
	VEC_FREE(&units->ranges);
}

Dwarf_Die *units_find(const struct units *units, uint64_t address)
{
	size_t before = COUNT_UP_TO(units->ranges.items, units->ranges.count, start, address);
	struct unit_range *range = before ? &units->ranges.items[before - 1] : NULL;
	return range && address < range->end ? &range->unit : NULL;
}

Dwarf_Die unit_with_entries(Dwarf_Die *unit)
{
	Dwarf_Die split;
	uint8_t type;
	bool is_split = !dwarf_cu_info(unit->cu, NULL, &type, NULL, &split, NULL, NULL, NULL) && type == DW_UT_skeleton;
	return is_split && split.addr ? split : *unit;
}
