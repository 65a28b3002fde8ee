#include "code/symbols.h"

#include <gelf.h>
#include <inttypes.h>

#include "base/sort.h"
#include "code/hooks.h"
#include "code/mini_debug.h"

static int kind_of(const GElf_Sym *symbol)
{
	switch (GELF_ST_TYPE(symbol->st_info)) {
	case STT_FUNC:
		return SYMBOL_FUNCTION;
	case STT_GNU_IFUNC:
		return SYMBOL_RESOLVER;
	case STT_NOTYPE:
		return SYMBOL_LABEL;
	case STT_OBJECT:
		return SYMBOL_DATA;
	default:
		return -1;
	}
}

static bool is_cold(const char *name)
{
	const char *cold = strstr(name, ".cold");
	return (cold && (!cold[5] || cold[5] == '.')) || strstr(name, ".__part.");
}

static void add_symbol(struct binary *binary, const GElf_Sym *symbol, const char *name, bool dynamic)
{
	int kind = kind_of(symbol);
	bool is_defined = symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS;
	if (kind < 0 || !*name || !is_defined || !binary_code_range(binary, symbol->st_value))
		return;
	if (binary->language && binary->language->is_false_symbol(name))
		return;
	// One pass shows that most names have neither a version nor a compiler's suffix.
	const char *suffix = name + 1;
	while (*suffix && *suffix != '@' && *suffix != '.')
		suffix++;
	const char *version = *suffix ? strchr(suffix, '@') : NULL;
	if (version) {
		VEC_PUSH(&binary->owned_names, must_strndup(name, (size_t)(version - name)));
		name = VEC_LAST(&binary->owned_names);
	}
	struct symbol added = {
		.address = symbol->st_value,
		.name = name,
		.size = (uint32_t)MIN(symbol->st_size, MAX_CODE_SPAN),
		.kind = (uint8_t)kind,
		.exported = dynamic,
		.local = GELF_ST_BIND(symbol->st_info) == STB_LOCAL,
		.cold = *suffix && is_cold(name),
	};
	VEC_PUSH(&binary->symbols, added);
}

static void read_static_table(struct binary *binary, Elf *elf)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_SYMTAB)
			continue;
		Elf_Data *data = elf_rawdata(section, NULL);
		Elf_Data *names = elf_rawdata(elf_getscn(elf, header.sh_link), NULL);
		if (!data || !names || !data->d_buf || !names->d_buf)
			return;
		// Any name that starts before the last NUL ends in the table.
		const char *text = names->d_buf;
		const char *last = memrchr(text, 0, names->d_size);
		VEC_RESERVE(&binary->symbols, binary->symbols.count + data->d_size / sizeof(GElf_Sym));
		for (size_t at = 0; last && at + sizeof(GElf_Sym) <= data->d_size; at += sizeof(GElf_Sym)) {
			GElf_Sym symbol;
			memcpy(&symbol, (const uint8_t *)data->d_buf + at, sizeof(symbol));
			if (symbol.st_name < last - text)
				add_symbol(binary, &symbol, text + symbol.st_name, false);
		}
		binary_release_pages(binary, data->d_buf, data->d_size);
		// ELF allows one such table. A damaged file could name the same one thousands of times.
		return;
	}
}

static void read_mini_debug_table(struct binary *binary)
{
	size_t size;
	char *bytes = mini_debug_inflate(binary->elf, &size);
	if (!bytes)
		return;
	// The names point into it.
	VEC_PUSH(&binary->owned_names, bytes);
	Elf *elf = elf_memory(bytes, size);
	read_static_table(binary, elf);
	elf_end(elf);
}

static uint64_t count_by_gnu_hash(struct cursor hash)
{
	uint64_t bucket_count = cursor_u32(&hash);
	uint64_t first_hashed = cursor_u32(&hash);
	uint64_t filter_words = cursor_u32(&hash);
	cursor_take(&hash, sizeof(uint32_t) + filter_words * sizeof(uint64_t));
	uint64_t last = 0;
	for (uint64_t i = 0; i < bucket_count && !hash.failed; i++) {
		uint64_t chain = cursor_u32(&hash);
		last = MAX(last, chain);
	}
	if (last < first_hashed)
		return first_hashed;
	// The low bit ends a chain.
	cursor_take(&hash, (last - first_hashed) * sizeof(uint32_t));
	while (!(cursor_u32(&hash) & 1) && !hash.failed)
		last++;
	return hash.failed ? 0 : last + 1;
}

// The dynamic table states no length, and section headers may be gone, but the hash tables imply one.
static uint64_t dynamic_symbol_count(const struct binary *binary)
{
	struct cursor hash = binary_at(binary, binary_dynamic_value(binary, DT_HASH, UINT64_MAX));
	if (cursor_take(&hash, sizeof(uint32_t)))
		return cursor_u32(&hash);
	return count_by_gnu_hash(binary_at(binary, binary_dynamic_value(binary, DT_GNU_HASH, UINT64_MAX)));
}

struct dynamic_table dynamic_table_of(const struct binary *binary)
{
	return (struct dynamic_table){
		.symbols = binary_at(binary, binary_dynamic_value(binary, DT_SYMTAB, UINT64_MAX)),
		.names = binary_at(binary, binary_dynamic_value(binary, DT_STRTAB, UINT64_MAX)),
	};
}

const char *dynamic_table_get(struct dynamic_table table, uint64_t index, Elf64_Sym *symbol)
{
	cursor_take(&table.symbols, index * sizeof(*symbol));
	const uint8_t *bytes = cursor_take(&table.symbols, sizeof(*symbol));
	if (!bytes)
		return NULL;
	memcpy(symbol, bytes, sizeof(*symbol));
	cursor_take(&table.names, symbol->st_name);
	return cursor_string(&table.names);
}

uint64_t binary_dynamic_symbol(const struct binary *binary, const char *name)
{
	struct dynamic_table table = dynamic_table_of(binary);
	uint64_t count = dynamic_symbol_count(binary);
	size_t size = strlen(name) + 1;
	// Most files lack the name, and one pass over the names is far quicker than a visit to each.
	size_t names_size = MIN(cursor_left(&table.names), binary_dynamic_value(binary, DT_STRSZ, UINT64_MAX));
	if (!names_size || !memmem(table.names.at, names_size, name, size))
		return 0;
	for (uint64_t i = 0; i < count; i++) {
		Elf64_Sym symbol;
		const char *found = dynamic_table_get(table, i, &symbol);
		if (!found)
			break;
		if (symbol.st_shndx != SHN_UNDEF && !strcmp(found, name))
			return symbol.st_value;
	}
	return 0;
}

// At one address, the name that a programmer would have typed comes first.
static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	if (a->address != b->address)
		return COMPARE(a->address, b->address);
	if (a->from_language != b->from_language)
		return COMPARE(b->from_language, a->from_language);
	if (a->kind != b->kind)
		return COMPARE(a->kind, b->kind);
	if (a->exported != b->exported)
		return COMPARE(b->exported, a->exported);
	size_t a_prefix = strspn(a->name, "_"), b_prefix = strspn(b->name, "_");
	if (a_prefix != b_prefix)
		return COMPARE(a_prefix, b_prefix);
	if (a->local != b->local)
		return COMPARE(a->local, b->local);
	size_t a_length = strlen(a->name), b_length = strlen(b->name);
	return a_length != b_length ? COMPARE(a_length, b_length) : strcmp(a->name, b->name);
}

static bool repeats_earlier(const struct symbol *kept, size_t count, const struct symbol *symbol)
{
	// Identical code folding can put thousands of names at one address; a repeat that slips through is harmless.
	for (size_t i = count; i > 0 && count - i < 32 && kept[i - 1].address == symbol->address; i--)
		if (kept[i - 1].from_language ? !symbol->exported : !strcmp(kept[i - 1].name, symbol->name))
			return true;
	return false;
}

static void read_dynamic_table(struct binary *binary)
{
	struct dynamic_table table = dynamic_table_of(binary);
	uint64_t count = dynamic_symbol_count(binary);
	for (uint64_t i = 0; i < count; i++) {
		Elf64_Sym symbol;
		const char *name = dynamic_table_get(table, i, &symbol);
		if (!name)
			break;
		add_symbol(binary, &symbol, name, true);
	}
}

void symbols_load(struct binary *binary)
{
	read_dynamic_table(binary);
	read_static_table(binary, binary->elf);
	if (binary->debug_elf)
		read_static_table(binary, binary->debug_elf);
	else
		read_mini_debug_table(binary);
	VEC_SORT_BY_KEY(&binary->symbols, compare_symbols);
	size_t kept = 0;
	VEC_EACH(symbol, &binary->symbols)
		if (!repeats_earlier(binary->symbols.items, kept, symbol))
			binary->symbols.items[kept++] = *symbol;
	binary->symbols.count = kept;
}

const char *symbol_walk_next(struct symbol_walk *walk)
{
	for (;;) {
		while (walk->data && gelf_getsym(walk->data, walk->next++, &walk->symbol)) {
			const char *name = elf_strptr(walk->elf, walk->header.sh_link, walk->symbol.st_name);
			if (name)
				return name;
		}
		walk->section = walk->elf ? elf_nextscn(walk->elf, walk->section) : NULL;
		if (!walk->section)
			return NULL;
		bool is_table = gelf_getshdr(walk->section, &walk->header) &&
				(walk->header.sh_type == SHT_SYMTAB || walk->header.sh_type == SHT_DYNSYM);
		walk->data = is_table ? elf_getdata(walk->section, NULL) : NULL;
		walk->next = 0;
	}
}
