#include "features/values/static_probes.h"

#include "code/symbols.h"

#include <gelf.h>

enum {
	NOTE_STAPSDT = 3
};

static bool is_writable(const struct binary *binary, uint64_t address)
{
	VEC_EACH(segment, &binary->segments)
		if (segment->writable && !segment->executable && address - segment->address < segment->memory_size)
			return address % sizeof(uint16_t) == 0;
	return false;
}

// `base` is where the section .stapsdt.base lies, or 0.
static void read_note(const struct binary *binary, struct cursor note, uint64_t base, static_probe_vec *probes)
{
	uint64_t address = cursor_u64(&note);
	uint64_t noted_base = cursor_u64(&note);
	uint64_t semaphore = cursor_u64(&note);
	const char *provider = cursor_string(&note);
	const char *name = cursor_string(&note);
	const char *operands = cursor_string(&note);
	// Prelinking moves the code, and not the notes.
	uint64_t moved = base ? base - noted_base : 0;
	if (note.failed || !binary_code_range(binary, address + moved))
		return;
	struct static_probe probe = {
		.name = must_format("%s:%s", provider, name), .operands = operands, .address = address + moved};
	if (semaphore && is_writable(binary, semaphore + moved))
		probe.semaphore = semaphore + moved;
	VEC_PUSH(probes, probe);
}

void static_probes_read(const struct binary *binary, static_probe_vec *static_probes)
{
	uint64_t unused, base = 0;
	elf_section_named(binary->elf, ".stapsdt.base", &base);
	struct cursor notes = elf_section_named(binary->elf, ".note.stapsdt", &unused);
	while (cursor_left(&notes)) {
		uint32_t owner_size = cursor_u32(&notes);
		uint32_t size = cursor_u32(&notes);
		uint32_t type = cursor_u32(&notes);
		struct cursor owner = cursor_slice(&notes, align_up(owner_size, 4));
		struct cursor note = cursor_slice(&notes, align_up(size, 4));
		if (type == NOTE_STAPSDT && !strcmp(cursor_string(&owner), "stapsdt"))
			read_note(binary, note, base, static_probes);
	}
}

void static_probes_deinit(static_probe_vec *static_probes)
{
	VEC_EACH(probe, static_probes)
		free(probe->name);
	VEC_FREE(static_probes);
}

uint64_t static_probes_find_symbol(const struct binary *binary, const char *name)
{
	uint64_t address = 0;
	struct symbol_walk walk = {binary->debug_elf ? binary->debug_elf : binary->elf};
	for (const char *found; (found = symbol_walk_next(&walk));) {
		if (!walk.symbol.st_value || GELF_ST_TYPE(walk.symbol.st_info) == STT_TLS || strcmp(found, name) != 0)
			continue;
		if (address && address != walk.symbol.st_value)
			return 0;
		address = walk.symbol.st_value;
	}
	return address;
}
