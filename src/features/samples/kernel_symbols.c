#include "features/samples/kernel_symbols.h"

#include "base/bytes.h"

enum {
	// The list has no sizes, and code without a name may lie in its gaps.
	LONGEST_FUNCTION = 64 << 10
};

struct kernel_symbol {
	uint64_t address;
	const char *name;
};

struct kernel_symbols {
	struct module_table table;
	VEC(struct kernel_symbol) symbols; // by address
	byte_vec text;
};

static const struct kernel_symbol *symbols_of(const struct module_table *table)
{
	return ((const struct kernel_symbols *)table)->symbols.items;
}

static uint32_t function_at(const struct module_table *table, uint64_t address)
{
	const struct kernel_symbol *symbols = symbols_of(table);
	size_t before = COUNT_UP_TO(symbols, table->function_count, address, address);
	return before && address - symbols[before - 1].address < LONGEST_FUNCTION ? (uint32_t)(before - 1) : NO_INDEX;
}

// A trace gets passed around, and must not give away where the kernel lies.
static uint64_t address_of(const struct module_table *table, uint32_t index)
{
	(void)table;
	return index;
}

static const char *symbol_of(const struct module_table *table, uint32_t index)
{
	return symbols_of(table)[index].name;
}

static void names_of(const struct module_table *table, uint32_t index, string_vec *names)
{
	VEC_PUSH(names, must_strdup(symbol_of(table, index)));
}

static uint64_t trigger_ns_of(const struct module_table *table, uint32_t index)
{
	(void)table, (void)index;
	return 0;
}

static void find_sources(const struct module_table *table, const index_vec *indexes, source_callback *report,
			 void *context)
{
	(void)table, (void)indexes, (void)report, (void)context;
}

static const struct module_lookups LOOKUPS = {
	.function_at = function_at,
	.address_of = address_of,
	.symbol_of = symbol_of,
	.names_of = names_of,
	.trigger_ns_of = trigger_ns_of,
	.find_sources = find_sources,
};

// A line is "ADDRESS TYPE NAME", and then perhaps a tab and a module.
static void add_line(struct kernel_symbols *kernel, char *line)
{
	char *rest;
	uint64_t address = strtoull(line, &rest, 16);
	bool is_code = rest[0] == ' ' && rest[1] && strchr("tTwW", rest[1]) && rest[2] == ' ';
	if (!address || !is_code)
		return;
	char *name = rest + 3;
	*strchrnul(name, '\t') = 0;
	bool is_padding = !strncmp(name, "__pfx_", strlen("__pfx_"));
	if (!is_padding)
		VEC_PUSH(&kernel->symbols, (struct kernel_symbol){.address = address, .name = name});
}

// Of several names for one address the last is found, and the first ones tend to mark a section.
static int compare_symbols(const void *left, const void *right)
{
	const struct kernel_symbol *a = left, *b = right;
	return a->address != b->address ? COMPARE(a->address, b->address) : COMPARE(a->name, b->name);
}

struct module_table *kernel_symbols_read(void)
{
	struct kernel_symbols *kernel = NEW(struct kernel_symbols);
	if (!error_discard(bytes_read_file(&kernel->text, "/proc/kallsyms")))
		for (char *rest = (char *)kernel->text.items; rest;)
			add_line(kernel, strsep(&rest, "\n"));
	if (!kernel->symbols.count) {
		kernel_symbols_destroy(&kernel->table);
		return NULL;
	}
	VEC_SORT(&kernel->symbols, compare_symbols);
	uint32_t count = (uint32_t)kernel->symbols.count;
	kernel->table = (struct module_table){
		.lookups = &LOOKUPS,
		.path = "[kernel]",
		.name = "[kernel]",
		.build_id = "",
		.first_id = UINT32_MAX - count, // no probe has such an id
		.function_count = count,
	};
	return &kernel->table;
}

void kernel_symbols_destroy(struct module_table *table)
{
	struct kernel_symbols *kernel = (struct kernel_symbols *)table;
	if (!kernel)
		return;
	VEC_FREE(&kernel->symbols);
	VEC_FREE(&kernel->text);
	free(kernel);
}
