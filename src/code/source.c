#include "code/source.h"

#include "base/map.h"
#include "base/string_table.h"
#include "code/dwarf.h"
#include "code/hooks.h"
#include "code/scopes.h"

struct function_range {
	uint64_t start, end;
	Dwarf_Die function;
};

typedef VEC(struct function_range) function_range_vec;

struct sources {
	const struct binary *binary; // or NULL
	bool dwarf_tried;
	struct units units;
	VEC(function_range_vec) indexes; // of the units that have been asked about, each by address
	struct map index_by_unit;
	struct string_table paths; // those that had to be put together

	const void *scoped_function; // the entry that `scopes` is of
	struct scopes scopes;
};

struct sources *sources_create(const struct binary *binary)
{
	struct sources *sources = NEW(struct sources);
	sources->binary = binary;
	return sources;
}

struct sources *sources_create_from(const struct binary *binary, struct dwarf_file file)
{
	struct sources *sources = sources_create(binary);
	units_init(&sources->units, file);
	sources->dwarf_tried = true;
	return sources;
}

void sources_destroy(struct sources *sources)
{
	if (!sources)
		return;
	units_deinit(&sources->units);
	VEC_EACH(index, &sources->indexes)
		VEC_FREE(index);
	VEC_FREE(&sources->indexes);
	map_deinit(&sources->index_by_unit);
	string_table_deinit(&sources->paths);
	scopes_deinit(&sources->scopes);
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

const char *sources_problem(const struct sources *sources)
{
	return sources->units.file.problem;
}

static int index_function(Dwarf_Die *function, void *context)
{
	struct sources *sources = context;
	Dwarf_Addr base, start, end;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(function, at, &base, &start, &end)) > 0;)
		if (start >= sources->units.code_start && start < end)
			VEC_PUSH(&VEC_LAST(&sources->indexes), (struct function_range){start, end, *function});
	return DWARF_CB_OK;
}

// Of the functions that a linker has folded into one, the first comes last.
static int compare_functions(const void *left, const void *right)
{
	const struct function_range *a = left, *b = right;
	return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(b->function.addr, a->function.addr);
}

// Or NULL. `unit` has the entries.
static struct function_range *function_at(struct sources *sources, Dwarf_Die *unit, uint64_t address)
{
	uint32_t number = map_get(&sources->index_by_unit, (uintptr_t)unit->addr);
	if (number == NO_INDEX) {
		number = (uint32_t)sources->indexes.count;
		map_put(&sources->index_by_unit, (uintptr_t)unit->addr, number);
		VEC_PUSH(&sources->indexes, (function_range_vec){0});
		dwarf_getfuncs(unit, index_function, sources, 0);
		VEC_SORT(&VEC_LAST(&sources->indexes), compare_functions);
	}
	const function_range_vec *index = &sources->indexes.items[number];
	size_t before = COUNT_UP_TO(index->items, index->count, start, address);
	return before && address < index->items[before - 1].end ? &index->items[before - 1] : NULL;
}

bool sources_find_function(struct sources *sources, uint64_t address, Dwarf_Die *function, Dwarf_Die *unit)
{
	Dwarf_Die *found = units_find(sources_units(sources), address);
	if (!found)
		return false;
	*unit = unit_with_entries(found);
	const struct function_range *range = function_at(sources, unit, address);
	if (!range || range->start != address)
		return false;
	*function = range->function;
	return true;
}

// The function at the address, if a language's own tables describe it; or NULL.
static const struct function *find_in_language(const struct sources *sources, uint64_t address)
{
	const struct binary *binary = sources->binary;
	uint32_t index = binary && binary->language ? binary_function_at(binary, address) : NO_INDEX;
	return index != NO_INDEX && binary->functions.items[index].language_record ? &binary->functions.items[index]
										   : NULL;
}

const char *sources_find(struct sources *sources, uint64_t address, uint32_t *line)
{
	const struct function *function = find_in_language(sources, address);
	if (function)
		return sources->binary->language->source(sources->binary, function, line);
	Dwarf_Die *unit = units_find(sources_units(sources), address);
	Dwarf_Line *row = unit ? first_row_at(unit, address) : NULL;
	int number;
	if (!row || dwarf_lineno(row, &number) || number <= 0)
		return NULL;
	*line = (uint32_t)number;
	return dwarf_linesrc(row, NULL, NULL);
}

static const struct scopes *find_scopes(struct sources *sources, uint64_t address)
{
	static const struct scopes none;
	Dwarf_Die *found = units_find(sources_units(sources), address);
	if (!found)
		return &none;
	Dwarf_Die unit = unit_with_entries(found);
	struct function_range *range = function_at(sources, &unit, address);
	if (!range)
		return &none;
	if (range->function.addr != sources->scoped_function)
		scopes_read(&sources->scopes, &range->function);
	sources->scoped_function = range->function.addr;
	return &sources->scopes;
}

void sources_list_inlined(struct sources *sources, uint64_t address, name_vec *symbols)
{
	symbols->count = 0;
	const struct function *function = find_in_language(sources, address);
	if (function)
		return sources->binary->language->inlined_names(sources->binary, function, symbols);
	VEC_EACH(scope, &find_scopes(sources, address)->all) {
		const char *symbol = die_symbol(&scope->die);
		if (symbol)
			VEC_PUSH(symbols, symbol);
	}
}

bool sources_may_inline(struct sources *sources, uint64_t address)
{
	return find_in_language(sources, address) || find_scopes(sources, address)->ranges.count;
}

// A unit's paths may count from the folder that it was compiled in. `path` may be NULL.
static const char *whole_path(struct sources *sources, Dwarf_Die *unit, const char *path)
{
	Dwarf_Attribute attribute;
	const char *folder = dwarf_formstring(dwarf_attr_integrate(unit, DW_AT_comp_dir, &attribute));
	if (!path || *path == '/' || !folder || *folder != '/')
		return path;
	uint32_t number = string_table_take(&sources->paths, must_format("%s/%s", folder, path));
	return sources->paths.texts.items[number];
}

// libdw's own function for this takes the file numbered 0 for none, which is no longer so in DWARF 5.
static const char *file_of(struct sources *sources, Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;
	Dwarf_Half version;
	Dwarf_Die unit;
	Dwarf_Files *files;
	size_t count;
	if (dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number) ||
	    !dwarf_cu_die(attribute.cu, &unit, &version, NULL, NULL, NULL, NULL, NULL))
		return NULL;
	if ((!number && version < 5) || dwarf_getsrcfiles(&unit, &files, &count) || number >= count)
		return NULL;
	return whole_path(sources, &unit, dwarf_filesrc(files, number, NULL, NULL));
}

static struct source_frame describe_copy(struct sources *sources, Dwarf_Die *copy)
{
	const char *symbol = die_symbol(copy);
	Dwarf_Attribute attribute;
	Dwarf_Addr entry;
	return (struct source_frame){
		.symbol = symbol ? symbol : "(unnamed)",
		.first_file = file_of(sources, copy, DW_AT_decl_file),
		.first_line = (uint32_t)die_number(copy, DW_AT_decl_line, 0),
		.copy = (uintptr_t)copy->addr,
		.entry = dwarf_formaddr(dwarf_attr(copy, DW_AT_entry_pc, &attribute), &entry) ? 0 : entry,
	};
}

static void find_dwarf_frames(struct sources *sources, uint64_t address, source_frame_vec *frames)
{
	Dwarf_Die *unit = units_find(sources_units(sources), address);
	Dwarf_Line *row = unit ? dwarf_getsrc_die(unit, address) : NULL;
	int number = 0;
	dwarf_lineno(row, &number);
	const char *file = row ? whole_path(sources, unit, dwarf_linesrc(row, NULL, NULL)) : NULL;
	uint32_t line = (uint32_t)MAX(number, 0);

	const struct scopes *scopes = find_scopes(sources, address);
	for (uint32_t at = scopes_find(scopes, address); at != NO_INDEX; at = scopes->all.items[at].parent) {
		Dwarf_Die copy = scopes->all.items[at].die;
		struct source_frame frame = describe_copy(sources, &copy);
		frame.file = file;
		frame.line = line;
		VEC_PUSH(frames, frame);
		file = file_of(sources, &copy, DW_AT_call_file);
		line = (uint32_t)die_number(&copy, DW_AT_call_line, 0);
	}
	if (file || frames->count)
		VEC_PUSH(frames, (struct source_frame){.file = file, .line = line});
}

void sources_find_frames(struct sources *sources, uint64_t address, source_frame_vec *frames)
{
	frames->count = 0;
	const struct function *function = find_in_language(sources, address);
	if (function)
		sources->binary->language->source_frames(sources->binary, function, address, frames);
	else
		find_dwarf_frames(sources, address, frames);
}

bool sources_is_also_inlined(struct sources *sources, uint64_t address)
{
	Dwarf_Die function, unit;
	Dwarf_Attribute attribute;
	Dwarf_Word kind;
	return sources_find_function(sources, address, &function, &unit) &&
	       !dwarf_formudata(dwarf_attr_integrate(&function, DW_AT_inline, &attribute), &kind) &&
	       (kind == DW_INL_inlined || kind == DW_INL_declared_inlined);
}
