#include "code/variables.h"

#include <gelf.h>
#include <inttypes.h>

#include "base/demangle.h"
#include "code/debug_file.h"
#include "code/dwarf.h"
#include "code/dwarf_file.h"
#include "code/symbols.h"

enum {
	MAX_DEPTH = 16
};

struct search {
	struct variable_query *queries;
	size_t count;
	type_name_test *is_whole;
	uint64_t *starts; // of the symbol that each is in; 0 once its fields are known
};

static void name_by_symbols(Elf *elf, struct search *search)
{
	struct symbol_walk walk = {elf};
	const GElf_Sym *symbol = &walk.symbol;
	for (const char *name; (name = symbol_walk_next(&walk));) {
		if (GELF_ST_TYPE(symbol->st_info) != STT_OBJECT || !symbol->st_value)
			continue;
		for (size_t at = COUNT_UP_TO(search->queries, search->count, address, symbol->st_value - 1);
		     at < search->count && search->queries[at].address - symbol->st_value < symbol->st_size; at++) {
			// Of aliases, the exported one is the one that people know.
			struct variable_query *query = &search->queries[at];
			if (query->name && walk.header.sh_type != SHT_DYNSYM)
				continue;
			AUTO_FREE char *bare = must_strndup(name, strcspn(name, "@"));
			free(query->name);
			query->name = demangle_name(bare);
			search->starts[at] = symbol->st_value;
		}
	}
}

static void extend(char **name, char *suffix)
{
	char *longer = must_format("%s%s", *name, suffix);
	free(*name);
	free(suffix);
	*name = longer;
}

// `element` counts through all of the array's dimensions.
static void add_indexes(Dwarf_Die *array, uint64_t element, char **name)
{
	AUTO_VEC VEC(uint64_t) strides = {0};
	VEC_PUSH(&strides, 1);
	bool outermost = true;
	DIE_EACH_CHILD(range, array)
	{
		uint64_t length = die_number(&range, DW_AT_count, die_number(&range, DW_AT_upper_bound, 0) + 1);
		if (!outermost) {
			VEC_EACH(stride, &strides)
				*stride = MAX(*stride * length, 1);
			VEC_PUSH(&strides, 1);
		}
		outermost = false;
	}
	VEC_EACH(stride, &strides) {
		extend(name, must_format("[%" PRIu64 "]", element / *stride));
		element %= *stride;
	}
}

// Each of these three replaces `*type` by that of its part at `*offset`, and returns false if it has none.
static bool enter_element(Dwarf_Die *type, uint64_t *offset, char **name)
{
	Dwarf_Die element;
	Dwarf_Word size;
	if (!die_follow(type, DW_AT_type, &element) || dwarf_aggregate_size(&element, &size) || !size)
		return false;
	add_indexes(type, *offset / size, name);
	*offset %= size;
	*type = element;
	return true;
}

static bool enter_member(Dwarf_Die *type, uint64_t *offset, char **name)
{
	DIE_EACH_CHILD(member, type)
	{
		Dwarf_Attribute attribute;
		Dwarf_Die inner;
		Dwarf_Word size, start;
		if (dwarf_formudata(dwarf_attr(&member, DW_AT_data_member_location, &attribute), &start))
			continue;
		if (!die_follow(&member, DW_AT_type, &inner) || dwarf_aggregate_size(&inner, &size) ||
		    *offset - start >= size)
			continue;
		if (dwarf_diename(&member))
			extend(name, must_format(".%s", dwarf_diename(&member)));
		*offset -= start;
		*type = inner;
		return true;
	}
	return false;
}

static bool enter_part(Dwarf_Die *type, uint64_t *offset, char **name)
{
	switch (dwarf_tag(type)) {
	case DW_TAG_array_type:
		return enter_element(type, offset, name);
	case DW_TAG_structure_type:
	case DW_TAG_class_type:
		return enter_member(type, offset, name);
	case DW_TAG_typedef:
	case DW_TAG_const_type:
	case DW_TAG_volatile_type:
	case DW_TAG_atomic_type:
		return die_follow(type, DW_AT_type, type);
	default:
		return false;
	}
}

// Returns 0 if it has no fixed address.
static Dwarf_Addr address_of(Dwarf_Die *variable)
{
	Dwarf_Attribute attribute, indexed;
	Dwarf_Block block;
	Dwarf_Op *location;
	Dwarf_Addr address = 0;
	size_t length;
	if (dwarf_formblock(dwarf_attr(variable, DW_AT_location, &attribute), &block))
		return 0;
	// Some compilers write locations in a form that dwarf_getlocation() refuses.
	if (block.length == 1 + sizeof(address) && block.data[0] == DW_OP_addr)
		memcpy(&address, block.data + 1, sizeof(address));
	else if (!dwarf_getlocation(&attribute, &location, &length) && length == 1 && location->atom == DW_OP_addrx &&
		 !dwarf_getlocation_attr(&attribute, location, &indexed))
		dwarf_formaddr(&indexed, &address);
	return address;
}

static bool is_whole(const struct search *search, Dwarf_Die *type)
{
	const char *name = dwarf_diename(type);
	return name && search->is_whole(name);
}

static void add_fields(struct search *search, Dwarf_Die *variable)
{
	Dwarf_Addr start = address_of(variable);
	for (size_t at = COUNT_UP_TO(search->queries, search->count, address, start - 1);
	     at < search->count && start && search->starts[at] == start; at++) {
		Dwarf_Die type;
		uint64_t offset = search->queries[at].address - start;
		bool typed = die_follow(variable, DW_AT_type, &type);
		for (unsigned depth = 0; typed && depth < MAX_DEPTH && !is_whole(search, &type); depth++)
			typed = enter_part(&type, &offset, &search->queries[at].name);
		if (offset && !typed)
			extend(&search->queries[at].name, must_format("+0x%" PRIx64, offset));
		search->starts[at] = 0;
	}
}

static void visit(struct search *search, Dwarf_Die *parent, unsigned depth)
{
	DIE_EACH_CHILD(die, parent)
	{
		if (dwarf_tag(&die) == DW_TAG_variable)
			add_fields(search, &die);
		else if (depth < MAX_DEPTH &&
			 (dwarf_tag(&die) == DW_TAG_namespace || dwarf_tag(&die) == DW_TAG_subprogram))
			visit(search, &die, depth + 1);
	}
}

void variables_name(struct binary *binary, struct variable_query *queries, size_t count, type_name_test *stops_at)
{
	AUTO_FREE uint64_t *starts = NEW_ARRAY(uint64_t, count);
	struct search search = {.queries = queries, .count = count, .is_whole = stops_at, .starts = starts};
	if (!binary->debug_elf)
		debug_file_load(binary);
	name_by_symbols(binary->elf, &search);
	name_by_symbols(binary->debug_elf, &search);
	AUTO(dwarf_file_deinit) struct dwarf_file file = binary_open_dwarf(binary);
	Dwarf *dwarf = file.dwarf;
	Dwarf_Die unit;
	uint8_t type;
	for (Dwarf_CU *at = NULL; dwarf && !dwarf_get_units(dwarf, at, &at, NULL, &type, &unit, NULL);)
		if (type)
			visit(&search, &unit, 0);
	for (size_t i = 0; i < count; i++)
		if (starts[i] && starts[i] != queries[i].address)
			extend(&queries[i].name, must_format("+0x%" PRIx64, queries[i].address - starts[i]));
}
