#include "code/scopes.h"

#include "code/dwarf.h"

enum {
	MOST_NESTING = 250
};

static uint32_t add_scope(struct scopes *scopes, Dwarf_Die *die, uint32_t parent)
{
	uint32_t index = (uint32_t)scopes->all.count;
	VEC_PUSH(&scopes->all, (struct scope){.die = *die, .parent = parent});
	Dwarf_Addr base, start, end;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		if (start < end)
			VEC_PUSH(&scopes->ranges, (struct scope_range){.start = start, .end = end, .scope = index});
	return index;
}

static void read_children(struct scopes *scopes, Dwarf_Die *die, uint32_t parent, unsigned nesting)
{
	if (nesting == MOST_NESTING)
		return;
	DIE_EACH_CHILD(child, die)
	{
		int tag = dwarf_tag(&child);
		if (tag == DW_TAG_inlined_subroutine)
			read_children(scopes, &child, add_scope(scopes, &child, parent), nesting + 1);
		else if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block)
			read_children(scopes, &child, parent, nesting + 1);
	}
}

void scopes_read(struct scopes *scopes, Dwarf_Die *function)
{
	scopes->all.count = scopes->ranges.count = 0;
	read_children(scopes, function, NO_INDEX, 0);
}

void scopes_deinit(struct scopes *scopes)
{
	VEC_FREE(&scopes->all);
	VEC_FREE(&scopes->ranges);
}

uint32_t scopes_find(const struct scopes *scopes, uint64_t address)
{
	for (size_t i = scopes->ranges.count; i-- > 0;) {
		const struct scope_range *range = &scopes->ranges.items[i];
		if (address - range->start < range->end - range->start)
			return range->scope;
	}
	return NO_INDEX;
}
