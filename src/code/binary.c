#include "code/binary.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

#include "arch/machine.h"

void binary_release_pages(const struct binary *binary, const void *bytes, size_t size)
{
	enum {
		WORTH_IT = 4 << 20
	};
	uint64_t start = align_up((uintptr_t)bytes, MACHINE_PAGE_SIZE);
	uint64_t end = align_down((uintptr_t)bytes + size, MACHINE_PAGE_SIZE);
	// libelf reads a file that it cannot map into memory of its own, which starts on no page.
	bool is_mapped = (uintptr_t)binary->bytes % MACHINE_PAGE_SIZE == 0;
	bool is_in_file = (uintptr_t)bytes - (uintptr_t)binary->bytes < binary->size;
	if (size >= WORTH_IT && is_mapped && is_in_file)
		madvise((void *)start, end - start, MADV_DONTNEED);
}

struct cursor binary_at(const struct binary *binary, uint64_t address)
{
	size_t before = COUNT_UP_TO(binary->segments.items, binary->segments.count, address, address);
	const struct segment *segment = before ? &binary->segments.items[before - 1] : NULL;
	if (!segment || address - segment->address >= segment->file_size)
		return (struct cursor){.failed = true};
	uint64_t offset = address - segment->address;
	return cursor_over(binary->bytes + segment->file_offset + offset, segment->file_size - offset);
}

uint64_t binary_dynamic_value(const struct binary *binary, uint64_t tag, uint64_t absent)
{
	if (!binary->dynamic_address)
		return absent;
	struct cursor entries = binary_at(binary, binary->dynamic_address);
	for (uint64_t found = cursor_u64(&entries); found != DT_NULL; found = cursor_u64(&entries)) {
		uint64_t value = cursor_u64(&entries);
		if (found == tag)
			return value;
	}
	return absent;
}

const struct code_range *binary_code_range(const struct binary *binary, uint64_t address)
{
	size_t before = COUNT_UP_TO(binary->code.items, binary->code.count, start, address);
	return before && address < binary->code.items[before - 1].end ? &binary->code.items[before - 1] : NULL;
}

bool binary_is_between_sections(const struct binary *binary, uint64_t address)
{
	const struct code_range *range = binary_code_range(binary, address);
	return range && address >= range->end - range->slack;
}

uint32_t binary_function_at(const struct binary *binary, uint64_t address)
{
	size_t before = COUNT_UP_TO(binary->functions.items, binary->functions.count, address, address);
	const struct function *function = before ? &binary->functions.items[before - 1] : NULL;
	return function && address - function->address < function->reach ? (uint32_t)(before - 1) : NO_INDEX;
}

const struct function *binary_cold_part(const struct binary *binary, const struct function *function)
{
	if (function->frame == NO_INDEX || function->frame + 1 == binary->frames.count)
		return NULL;
	uint32_t index = binary_function_at(binary, binary->frames.items[function->frame + 1].address);
	const struct function *part = index == NO_INDEX ? NULL : &binary->functions.items[index];
	return part && part->fragment && function_may_be_cold_part_of(part, function) ? part : NULL;
}

const struct import *binary_import_at(const struct binary *binary, uint64_t slot)
{
	size_t before = COUNT_UP_TO(binary->imports.items, binary->imports.count, slot, slot);
	return before && binary->imports.items[before - 1].slot == slot ? &binary->imports.items[before - 1] : NULL;
}

uint64_t binary_pointer_at(const struct binary *binary, uint64_t address)
{
	size_t before = COUNT_UP_TO(binary->pointers.items, binary->pointers.count, slot, address);
	if (before && binary->pointers.items[before - 1].slot == address)
		return binary->pointers.items[before - 1].target;
	struct cursor word = binary_at(binary, address);
	return cursor_u64(&word);
}

struct cursor binary_slice_at(const struct binary *binary, uint64_t address, size_t item_size)
{
	struct cursor items = binary_at(binary, binary_pointer_at(binary, address));
	uint64_t count = binary_pointer_at(binary, address + 8);
	return cursor_slice(&items, MIN(count, UINT32_MAX) * item_size);
}

size_t binary_alias_count(const struct binary *binary, const struct function *function)
{
	size_t end = function->symbol;
	while (end < binary->symbols.count && binary->symbols.items[end].address == function->address)
		end++;
	return end - function->symbol;
}

char *binary_function_symbol(const struct binary *binary, const struct function *function)
{
	if (function->symbol == NO_INDEX)
		return must_format("%s+0x%" PRIx64, binary->name, function->address - binary->start);
	const struct symbol *symbol = &binary->symbols.items[function->symbol];
	// An ifunc's name belongs to the implementation that it picks.
	return symbol->kind == SYMBOL_RESOLVER ? must_format("%s.resolver", symbol->name) : must_strdup(symbol->name);
}

struct cursor elf_section_named(Elf *elf, const char *name, uint64_t *address)
{
	size_t names = 0;
	elf_getshdrstrndx(elf, &names);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		const char *found = gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
		Elf_Data *data = found && !strcmp(found, name) ? elf_rawdata(section, NULL) : NULL;
		if (data && data->d_buf) {
			*address = header.sh_addr;
			return cursor_over(data->d_buf, data->d_size);
		}
	}
	return (struct cursor){.failed = true};
}

char *build_id_text(const uint8_t *id, size_t size)
{
	char *hex = must_calloc(2 * size + 1, 1);
	for (size_t i = 0; i < size; i++)
		snprintf(hex + 2 * i, 3, "%02x", id[i]);
	return hex;
}

char *elf_build_id(Elf *elf)
{
	const void *id;
	ssize_t size = dwelf_elf_gnu_build_id(elf, &id);
	return size > 0 && (size_t)size <= MAX_BUILD_ID_SIZE ? build_id_text(id, (size_t)size) : must_strdup("");
}
