#include "features/samples/kernel_symbols.h"

#include "base/bytes.h"
#include "base/prefix.h"

enum {
	// The list has no sizes, and code without a name may lie in its gaps.
	LONGEST_FUNCTION = 64 << 10
};

enum part {
	PART_SYMBOLS,
	PART_NAMES,
	PART_COUNT,
};

struct kernel_symbol {
	uint64_t address;
	uint64_t name; // its offset in the names
};

struct kernel_symbols {
	struct module_table table;
	VEC(struct kernel_symbol) symbols; // by address
	byte_vec names;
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
	return (const char *)((const struct kernel_symbols *)table)->names.items + symbols_of(table)[index].name;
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

static const struct module_lookups LOOKUPS = {
	.function_at = function_at,
	.address_of = address_of,
	.symbol_of = symbol_of,
	.names_of = names_of,
	.trigger_ns_of = trigger_ns_of,
};

// A line is "ADDRESS TYPE NAME", and then perhaps a tab and a module.
static void add_line(struct kernel_symbols *kernel, char *line)
{
	char *rest;
	uint64_t address = strtoull(line, &rest, 16);
	bool is_code = rest[0] == ' ' && rest[1] && strchr("tTwW", rest[1]) && rest[2] == ' ';
	if (!address || !is_code)
		return;
	char *module = rest + 3;
	const char *name = strsep(&module, "\t");
	bool is_padding = starts_with(name, "__pfx_");
	bool comes_and_goes = module && !strcmp(module, "[bpf]");
	if (is_padding || comes_and_goes)
		return;
	VEC_PUSH(&kernel->symbols, (struct kernel_symbol){.address = address, .name = kernel->names.count});
	bytes_string(&kernel->names, name);
}

// Of several names for one address the last is found, and the first ones tend to mark a section.
static int compare_symbols(const void *left, const void *right)
{
	const struct kernel_symbol *a = left, *b = right;
	return a->address != b->address ? COMPARE(a->address, b->address) : COMPARE(a->name, b->name);
}

static void read_list(struct kernel_symbols *kernel)
{
	AUTO_VEC byte_vec text = {0};
	if (error_discard(bytes_read_file(&text, "/proc/kallsyms")))
		return;
	for (char *rest = (char *)text.items; rest;)
		add_line(kernel, strsep(&rest, "\n"));
	VEC_SORT(&kernel->symbols, compare_symbols);
}

// The list stays the same until a module is loaded, or the machine starts again.
static bool identify(const struct cache *cache, struct cache_key *key)
{
	AUTO_VEC byte_vec boot = {0};
	AUTO_VEC byte_vec modules = {0};
	if (!cache || error_discard(bytes_read_file(&boot, "/proc/sys/kernel/random/boot_id")))
		return false;
	*key = cache_key_for(cache, "kernel");
	cache_key_add(key, boot.items, boot.count);
	// A kernel without modules has no such file.
	if (error_discard(bytes_read_file(&modules, "/proc/modules")))
		return true;
	for (char *rest = (char *)modules.items; rest;) {
		// Between a module's name and its address, the line says who uses it.
		const char *line = strsep(&rest, "\n"), *address = strstr(line, " 0x");
		cache_key_add(key, line, strcspn(line, " "));
		if (address)
			cache_key_add(key, address, strlen(address));
	}
	return true;
}

static void read_cached_list(struct kernel_symbols *kernel, const struct cache *cache, bool only_cached)
{
	struct cache_key key;
	struct cache_part parts[PART_COUNT];
	bool has_key = identify(cache, &key);
	if (has_key && cache_read(cache, key, parts, PART_COUNT)) {
		VEC_ADOPT(&kernel->symbols, parts[PART_SYMBOLS].bytes, parts[PART_SYMBOLS].size);
		VEC_ADOPT(&kernel->names, parts[PART_NAMES].bytes, parts[PART_NAMES].size);
		return;
	}
	if (only_cached)
		return;
	read_list(kernel);
	parts[PART_SYMBOLS] = (struct cache_part){.bytes = kernel->symbols.items, .size = VEC_BYTES(&kernel->symbols)};
	parts[PART_NAMES] = (struct cache_part){.bytes = kernel->names.items, .size = kernel->names.count};
	if (has_key && kernel->symbols.count)
		cache_write(cache, key, parts, PART_COUNT);
}

struct module_table *kernel_symbols_read(const struct cache *cache, bool only_cached)
{
	struct kernel_symbols *kernel = NEW(struct kernel_symbols);
	read_cached_list(kernel, cache, only_cached);
	if (!kernel->symbols.count) {
		kernel_symbols_destroy(&kernel->table);
		return NULL;
	}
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
	VEC_FREE(&kernel->names);
	free(kernel);
}
