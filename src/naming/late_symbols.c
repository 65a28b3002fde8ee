#include "naming/late_symbols.h"

#include "code/dwarf.h"
#include "code/symbols.h"

struct late_symbol {
	uint32_t function;
	const char *name;
};

typedef VEC(struct late_symbol) late_symbol_vec;

// The name that a programmer would have typed comes first.
static int compare_symbols(const void *left, const void *right)
{
	const struct late_symbol *a = left, *b = right;
	if (a->function != b->function)
		return COMPARE(a->function, b->function);
	size_t a_prefix = strspn(a->name, "_"), b_prefix = strspn(b->name, "_");
	if (a_prefix != b_prefix)
		return COMPARE(a_prefix, b_prefix);
	size_t a_length = strlen(a->name), b_length = strlen(b->name);
	return a_length != b_length ? COMPARE(a_length, b_length) : strcmp(a->name, b->name);
}

static void find_in_tables(const struct namer *namer, Elf *elf, late_symbol_vec *found)
{
	struct symbol_walk walk = {.elf = elf};
	for (const char *name; (name = symbol_walk_next(&walk));) {
		bool is_function = GELF_ST_TYPE(walk.symbol.st_info) == STT_FUNC && *name;
		uint32_t function = is_function ? namer_function_at(namer, walk.symbol.st_value) : NO_INDEX;
		if (function != NO_INDEX && trace_function_is_nameless(namer->trace, function))
			VEC_PUSH(found, (struct late_symbol){.function = function, .name = name});
	}
}

static void find_in_dwarf(const struct namer *namer, late_symbol_vec *found)
{
	VEC_EACH(function, &namer->functions) {
		Dwarf_Die die, unit;
		uint64_t address = namer->trace->functions.items[*function].address;
		if (trace_function_is_nameless(namer->trace, *function) &&
		    sources_find_function(namer->sources, address, &die, &unit) && die_symbol(&die))
			VEC_PUSH(found, (struct late_symbol){.function = *function, .name = die_symbol(&die)});
	}
}

uint64_t late_symbols_write(struct namer *namer, int debug_fd)
{
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(debug_fd, ELF_C_READ_MMAP, NULL);
	AUTO_VEC late_symbol_vec found = {0};
	find_in_tables(namer, elf, &found);
	if (!found.count)
		find_in_dwarf(namer, &found);
	VEC_SORT(&found, compare_symbols);

	uint64_t named = 0;
	for (size_t at = 0; at < found.count; named++) {
		AUTO(strings_deinit) string_vec names = {0};
		uint32_t function = found.items[at].function;
		for (; at < found.count && found.items[at].function == function; at++) {
			const char *name = found.items[at].name;
			VEC_PUSH(&names, must_strndup(name, strcspn(name, "@")));
		}
		trace_write_name(namer->writer, function, &names);
	}
	elf_end(elf);
	return named;
}
