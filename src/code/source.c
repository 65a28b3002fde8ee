#include "code/source.h"

#include "base/map.h"
#include "code/dwarf.h"
#include "code/hooks.h"

struct unit_range {
	uint64_t start, end;
	Dwarf_Die unit;
};

struct sources {
	const struct binary *binary;
	bool dwarf_tried;
	Dwarf *dwarf;
	VEC(struct unit_range) ranges; // our own index, since clang writes no .debug_aranges
	struct map indexed_units, function_by_address;
	VEC(Dwarf_Die) functions;
};

static int compare_ranges(const void *a, const void *b)
{
	return COMPARE(((const struct unit_range *)a)->start, ((const struct unit_range *)b)->start);
}

Dwarf *binary_open_dwarf(const struct binary *binary)
{
	Dwarf *dwarf = binary->debug_elf ? dwarf_begin(binary->debug_fd, DWARF_C_READ) : NULL;
	return dwarf ? dwarf : dwarf_begin(binary->fd, DWARF_C_READ);
}

static void index_units(struct sources *sources)
{
	const struct binary *binary = sources->binary;
	Dwarf *dwarf = binary_open_dwarf(binary);
	sources->dwarf = dwarf;
	sources->dwarf_tried = true;
	if (!dwarf)
		return;
	Dwarf_Die die;
	uint8_t type;
	for (Dwarf_CU *unit = NULL; !dwarf_get_units(dwarf, unit, &unit, NULL, &type, &die, NULL);) {
		Dwarf_Addr base, start, end;
		for (ptrdiff_t at = 0; type && (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;)
			if (start < end && binary_code_range(binary, start))
				VEC_PUSH(&sources->ranges, (struct unit_range){start, end, die});
	}
	VEC_SORT(&sources->ranges, compare_ranges);
}

struct sources *sources_create(const struct binary *binary)
{
	struct sources *sources = NEW(struct sources);
	sources->binary = binary;
	return sources;
}

void sources_destroy(struct sources *sources)
{
	if (!sources)
		return;
	dwarf_end(sources->dwarf);
	VEC_FREE(&sources->ranges);
	VEC_FREE(&sources->functions);
	map_deinit(&sources->indexed_units);
	map_deinit(&sources->function_by_address);
	free(sources);
}

// Of the rows for one address, the first is the function's own line; later ones belong to what was inlined there.
static Dwarf_Line *first_row_at(Dwarf_Die *unit, uint64_t address)
{
	Dwarf_Lines *rows;
	size_t count, low = 0;
	if (dwarf_getsrclines(unit, &rows, &count))
		return NULL;
	Dwarf_Addr found;
	for (size_t high = count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (!dwarf_lineaddr(dwarf_onesrcline(rows, middle), &found) && found < address)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < count; low++) {
		Dwarf_Line *row = dwarf_onesrcline(rows, low);
		bool ends, is_statement;
		if (dwarf_lineaddr(row, &found) || found != address || dwarf_lineendsequence(row, &ends))
			break;
		// gcc may leave a row here that belongs to the function before, and begins no statement.
		if (!ends && !dwarf_linebeginstatement(row, &is_statement) && is_statement)
			return row;
	}
	return dwarf_getsrc_die(unit, address);
}

static Dwarf_Die *unit_at(struct sources *sources, uint64_t address)
{
	if (!sources->dwarf_tried)
		index_units(sources);
	size_t before = COUNT_UP_TO(sources->ranges.items, sources->ranges.count, start, address);
	struct unit_range *range = before ? &sources->ranges.items[before - 1] : NULL;
	return range && address < range->end ? &range->unit : NULL;
}

static int index_function(Dwarf_Die *function, void *context)
{
	struct sources *sources = context;
	Dwarf_Addr base, start, end;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(function, at, &base, &start, &end)) > 0;) {
		if (map_get(&sources->function_by_address, start) != NO_INDEX)
			continue;
		map_put(&sources->function_by_address, start, (uint32_t)sources->functions.count);
		VEC_PUSH(&sources->functions, *function);
	}
	return DWARF_CB_OK;
}

bool sources_find_function(struct sources *sources, uint64_t address, Dwarf_Die *function, Dwarf_Die *unit)
{
	Dwarf_Die *found = unit_at(sources, address);
	uint8_t type;
	if (!found)
		return false;
	// The entries may be in a file of their own.
	bool is_split = !dwarf_cu_info(found->cu, NULL, &type, NULL, unit, NULL, NULL, NULL) && type == DW_UT_skeleton;
	if (!is_split || !unit->addr)
		*unit = *found;
	if (map_get(&sources->indexed_units, (uintptr_t)unit->addr) == NO_INDEX)
		dwarf_getfuncs(unit, index_function, sources, 0);
	map_put(&sources->indexed_units, (uintptr_t)unit->addr, 0);
	uint32_t index = map_get(&sources->function_by_address, address);
	if (index != NO_INDEX)
		*function = sources->functions.items[index];
	return index != NO_INDEX;
}

const char *sources_find(struct sources *sources, uint64_t address, uint32_t *line)
{
	const struct binary *binary = sources->binary;
	uint32_t index = binary_function_at(binary, address);
	if (index != NO_INDEX && binary->functions.items[index].language_record)
		return binary->language->source(binary, &binary->functions.items[index], line);
	Dwarf_Die *unit = unit_at(sources, address);
	Dwarf_Line *row = unit ? first_row_at(unit, address) : NULL;
	int number;
	if (!row || dwarf_lineno(row, &number) || number <= 0)
		return NULL;
	*line = (uint32_t)number;
	return dwarf_linesrc(row, NULL, NULL);
}
