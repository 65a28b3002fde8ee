#include "code/relocations.h"

#include <gelf.h>

#include "arch/machine.h"
#include "base/sort.h"
#include "code/sequences.h"
#include "code/symbols.h"

// DT_RELRSZ and DT_RELR, which older C libraries do not define.
enum {
	TAG_PACKED_SIZE = 35,
	TAG_PACKED = 36,
};

struct relocation {
	uint64_t slot, addend;
	uint32_t type, symbol;
};

// Returns false at the end of the table.
static bool take_relocation(struct cursor *entries, struct relocation *relocation)
{
	if (cursor_left(entries) < sizeof(Elf64_Rela))
		return false;
	relocation->slot = cursor_u64(entries);
	uint64_t info = cursor_u64(entries);
	relocation->type = ELF64_R_TYPE(info);
	relocation->symbol = ELF64_R_SYM(info);
	relocation->addend = cursor_u64(entries);
	return true;
}

static bool imports_by_name(const struct relocation *entry)
{
	return entry->type == MACHINE_RELOCATION_JUMP_SLOT || entry->type == MACHINE_RELOCATION_GOT;
}

struct span {
	uint64_t start, size;
};

struct reading {
	struct binary *binary;
	struct span constructors, destructors;
	struct sequence_search sequences;
};

static struct span section_span(const struct binary *binary, const char *name)
{
	uint64_t start = 0;
	struct cursor bytes = elf_section_named(binary->elf, name, &start);
	return (struct span){.start = start, .size = cursor_left(&bytes)};
}

static bool span_has(struct span span, uint64_t address)
{
	return address - span.start < span.size;
}

static void add_code_pointer(struct reading *reading, uint64_t slot, uint64_t target)
{
	struct binary *binary = reading->binary;
	if (target < binary->code_start || target >= binary->code_end)
		return;
	VEC_PUSH(&binary->code_pointers, target);
	if (span_has(reading->constructors, slot) || span_has(reading->destructors, slot))
		VEC_PUSH(&binary->initializers, target);
	sequence_search_visit(&reading->sequences, binary, (struct pointer){.slot = slot, .target = target});
}

static void read_explicit(struct reading *reading, struct cursor entries)
{
	struct binary *binary = reading->binary;
	struct dynamic_table table = dynamic_table_of(binary);
	for (struct relocation entry; take_relocation(&entries, &entry);) {
		if (entry.type == MACHINE_RELOCATION_RELATIVE) {
			add_code_pointer(reading, entry.slot, entry.addend);
			continue;
		}
		Elf64_Sym symbol;
		if (imports_by_name(&entry) || !entry.symbol || !dynamic_table_get(table, entry.symbol, &symbol))
			continue;
		bool may_be_inside_function = entry.addend || ELF64_ST_TYPE(symbol.st_info) == STT_NOTYPE;
		if (symbol.st_shndx != SHN_UNDEF && may_be_inside_function)
			add_code_pointer(reading, entry.slot, symbol.st_value + entry.addend);
	}
}

static void read_imports(struct binary *binary, struct cursor entries)
{
	struct dynamic_table table = dynamic_table_of(binary);
	for (struct relocation entry; take_relocation(&entries, &entry);) {
		Elf64_Sym symbol;
		bool has_name = imports_by_name(&entry) && entry.symbol;
		const char *name = has_name ? dynamic_table_get(table, entry.symbol, &symbol) : NULL;
		if (name)
			VEC_PUSH(&binary->imports, (struct import){.slot = entry.slot, .name = name});
		else if (entry.type == MACHINE_RELOCATION_IFUNC)
			VEC_PUSH(&binary->imports, (struct import){.slot = entry.slot, .resolver = entry.addend});
	}
}

static void add_word_at(struct reading *reading, uint64_t slot)
{
	struct cursor word = binary_at(reading->binary, slot);
	add_code_pointer(reading, slot, cursor_u64(&word));
}

// DT_RELR: an even word is an address, and an odd one a bitmap of the 63 words that follow the last.
static void read_packed(struct reading *reading, struct cursor entries)
{
	for (uint64_t next = 0; cursor_left(&entries) >= 8;) {
		uint64_t entry = cursor_u64(&entries);
		if (!(entry & 1)) {
			add_word_at(reading, entry);
			next = entry + 8;
			continue;
		}
		for (unsigned bit = 1; bit < 64; bit++, next += 8)
			if (entry >> bit & 1)
				add_word_at(reading, next);
	}
}

static void scan_words(struct reading *reading, uint64_t start, uint64_t end)
{
	start = align_up(start, 8);
	struct cursor words = binary_at(reading->binary, start);
	uint64_t code_start = reading->binary->code_start, code_size = reading->binary->code_end - code_start;
	for (; start + 8 <= end; start += 8) {
		uint64_t word = cursor_u64(&words);
		// Nearly all fail this, and there are millions.
		if (word - code_start < code_size)
			add_code_pointer(reading, start, word);
	}
}

// A file linked at a fixed address has no relocations for its own pointers, so any word of data may be one.
static void scan_data(struct reading *reading)
{
	const struct binary *binary = reading->binary;
	VEC_EACH(segment, &binary->segments) {
		uint64_t at = segment->address, end = at + segment->file_size;
		VEC_EACH(range, &binary->code) {
			if (range->start >= at && range->end <= end && binary->has_sections) {
				scan_words(reading, at, range->start);
				at = range->end;
			}
		}
		scan_words(reading, at, end);
	}
}

static struct cursor table_at(const struct binary *binary, uint64_t address_tag, uint64_t size_tag)
{
	struct cursor table = binary_at(binary, binary_dynamic_value(binary, address_tag, UINT64_MAX));
	return cursor_slice(&table, binary_dynamic_value(binary, size_tag, 0));
}

static int compare_imports(const void *a, const void *b)
{
	return COMPARE(((const struct import *)a)->slot, ((const struct import *)b)->slot);
}

static struct cursor linkage_table(const struct binary *binary)
{
	uint64_t address;
	return binary->dynamic_address ? table_at(binary, DT_JMPREL, DT_PLTRELSZ)
				       : elf_section_named(binary->elf, ".rela.plt", &address);
}

void relocations_load_imports(struct binary *binary)
{
	read_imports(binary, table_at(binary, DT_RELA, DT_RELASZ));
	read_imports(binary, linkage_table(binary));
	VEC_SORT_BY_KEY(&binary->imports, compare_imports);
}

void relocations_find_pointers(struct binary *binary)
{
	struct reading reading = {.binary = binary,
				  .constructors = section_span(binary, ".init_array"),
				  .destructors = section_span(binary, ".fini_array")};
	read_explicit(&reading, table_at(binary, DT_RELA, DT_RELASZ));
	read_explicit(&reading, linkage_table(binary));
	read_packed(&reading, table_at(binary, TAG_PACKED, TAG_PACKED_SIZE));
	if (binary->fixed_address)
		scan_data(&reading);
	sequence_search_finish(&reading.sequences, binary);
	VEC_PUSH(&binary->initializers, section_span(binary, ".init").start);
	VEC_PUSH(&binary->initializers, section_span(binary, ".fini").start);
	VEC_SORT(&binary->initializers, compare_u64);
}

static int compare_pointers(const void *a, const void *b)
{
	return COMPARE(((const struct pointer *)a)->slot, ((const struct pointer *)b)->slot);
}

void binary_load_pointers(struct binary *binary)
{
	struct dynamic_table table = dynamic_table_of(binary);
	struct cursor entries = table_at(binary, DT_RELA, DT_RELASZ);
	for (struct relocation entry; take_relocation(&entries, &entry);) {
		Elf64_Sym symbol = {0};
		bool names_own_symbol = entry.type == MACHINE_RELOCATION_ADDRESS &&
					dynamic_table_get(table, entry.symbol, &symbol) && symbol.st_shndx != SHN_UNDEF;
		if (entry.type == MACHINE_RELOCATION_RELATIVE || names_own_symbol)
			VEC_PUSH(&binary->pointers,
				 (struct pointer){.slot = entry.slot, .target = symbol.st_value + entry.addend});
	}
	VEC_SORT(&binary->pointers, compare_pointers);
}
