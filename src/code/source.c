#include "code/source.h"

#include "base/map.h"
#include "code/dwarf.h"
#include "code/hooks.h"

struct sources {
	const struct binary *binary;
	bool dwarf_tried;
	struct units units;
	struct map indexed_units, function_by_address;
	VEC(Dwarf_Die) functions;
};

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
	units_deinit(&sources->units);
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

const struct units *sources_units(struct sources *sources)
{
	if (!sources->dwarf_tried)
		units_init(&sources->units, binary_open_dwarf(sources->binary));
	sources->dwarf_tried = true;
	return &sources->units;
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
	Dwarf_Die *found = units_find(sources_units(sources), address);
	if (!found)
		return false;
	*unit = unit_with_entries(found);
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
	Dwarf_Die *unit = units_find(sources_units(sources), address);
	Dwarf_Line *row = unit ? first_row_at(unit, address) : NULL;
	int number;
	if (!row || dwarf_lineno(row, &number) || number <= 0)
		return NULL;
	*line = (uint32_t)number;
	return dwarf_linesrc(row, NULL, NULL);
}
