#include "code/dwarf_sections.h"

#include <gelf.h>
#include <zstd.h>

#include "base/bytes.h"
#include "base/prefix.h"
#include "code/binary.h"

enum {
	COMPRESSION_ZSTD = 2, // ELFCOMPRESS_ZSTD, which <elf.h> has only from glibc 2.37
	// A section's header may claim any size. This is about the most that zlib achieves.
	BEST_RATIO = 1024,
	HARMLESS_SIZE = 1 << 20,
};

#define REINSTALL "install or build it again"

// The others, such as macros and tables of names, are never inflated.
static const char *const NEEDED[] = {".debug_info",     ".debug_types", ".debug_abbrev",      ".debug_addr",
				     ".debug_aranges",  ".debug_line",  ".debug_line_str",    ".debug_loc",
				     ".debug_loclists", ".debug_str",   ".debug_str_offsets", ".debug_ranges",
				     ".debug_rnglists"};

// Returns its bit, or 0.
static uint32_t find_needed(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(NEEDED); i++)
		if (!strcmp(name, NEEDED[i]))
			return 1U << i;
	return 0;
}

// This and inflate_zstd() change only libelf's own copy of the headers.
static void hide(Elf_Scn *section, GElf_Shdr *header)
{
	header->sh_type = SHT_NOBITS;
	gelf_update_shdr(section, header);
}

static void *inflate_bytes(struct cursor packed, uint64_t size)
{
	size_t packed_size = cursor_left(&packed);
	bool is_plausible = size <= HARMLESS_SIZE || size / BEST_RATIO <= packed_size;
	void *bytes = is_plausible ? malloc(MAX(size, 1)) : NULL;
	if (bytes && ZSTD_decompress(bytes, size, packed.at, packed_size) == size)
		return bytes;
	free(bytes);
	return NULL;
}

static bool inflate_zstd(struct dwarf_sections *sections, Elf_Scn *section, GElf_Shdr *header, uint64_t size)
{
	// Some versions of libdw ask for the one, and some for the other.
	Elf_Data *raw = elf_rawdata(section, NULL), *converted = elf_getdata(section, NULL);
	if (!raw || !converted)
		return false;
	struct cursor packed = cursor_over(raw->d_buf, raw->d_size);
	cursor_take(&packed, gelf_fsize(sections->elf, ELF_T_CHDR, 1, EV_CURRENT));
	void *bytes = inflate_bytes(packed, size);
	if (!bytes)
		return false;
	VEC_PUSH(&sections->buffers, bytes);
	*raw = (Elf_Data){.d_buf = bytes, .d_size = size, .d_type = ELF_T_BYTE, .d_version = EV_CURRENT, .d_align = 1};
	*converted = *raw;
	header->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
	header->sh_size = size;
	return gelf_update_shdr(section, header);
}

static struct error *inflate_section(struct dwarf_sections *sections, Elf_Scn *section, GElf_Shdr *header,
				     const char *name)
{
	GElf_Chdr compression;
	if (!gelf_getchdr(section, &compression))
		return error_create("has a damaged header in its compressed section %s; " REINSTALL, name);
	bool is_zstd = compression.ch_type == COMPRESSION_ZSTD;
	if (!is_zstd && compression.ch_type != ELFCOMPRESS_ZLIB)
		return error_create("has its section %s in an unknown compression (type %u); weft reads zlib and zstd, "
				    "so convert it with objcopy --decompress-debug-sections",
				    name, compression.ch_type);
	bool is_inflated = is_zstd ? inflate_zstd(sections, section, header, compression.ch_size)
				   : elf_compress(section, 0, 0) > 0;
	if (!is_inflated)
		return error_create("has damaged %s data in its section %s; " REINSTALL, is_zstd ? "zstd" : "zlib",
				    name);
	return NULL;
}

// Sets the bits of the needed sections that the file has.
static struct error *prepare(struct dwarf_sections *sections, uint32_t *present)
{
	size_t names = 0;
	elf_getshdrstrndx(sections->elf, &names);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(sections->elf, section));) {
		GElf_Shdr header;
		const char *name =
			gelf_getshdr(section, &header) ? elf_strptr(sections->elf, names, header.sh_name) : NULL;
		if (!name || header.sh_type == SHT_NOBITS)
			continue;
		uint32_t needed = find_needed(name) & ~*present;
		*present |= needed;
		bool is_compressed = header.sh_flags & SHF_COMPRESSED;
		bool is_wasted = is_compressed && !needed && starts_with(name, ".debug_");
		// libdw would take any file that it found under that name, whatever its build id.
		if (is_wasted || !strcmp(name, ".gnu_debugaltlink"))
			hide(section, &header);
		else if (is_compressed && needed)
			TRY(inflate_section(sections, section, &header, name));
	}
	return NULL;
}

// libdw refuses a dwz file that has only strings. This makes one in memory that also has a table of lines, which
// nothing refers to.
static Elf *wrap_strings(struct dwarf_sections *sections)
{
	struct front {
		Elf64_Ehdr file;
		Elf64_Shdr sections[4];
		char names[32];
	};
	uint64_t address;
	struct cursor strings = elf_section_named(sections->elf, ".debug_str", &address);
	const uint64_t names_at = offsetof(struct front, names);
	const struct front front = {
		.file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
			 .e_version = EV_CURRENT,
			 .e_ehsize = sizeof(Elf64_Ehdr),
			 .e_shoff = offsetof(struct front, sections),
			 .e_shentsize = sizeof(Elf64_Shdr),
			 .e_shnum = ARRAY_SIZE(front.sections),
			 .e_shstrndx = 1},
		.sections = {[1] = {.sh_type = SHT_STRTAB, .sh_offset = names_at, .sh_size = sizeof(front.names)},
			     [2] = {.sh_name = 1, .sh_type = SHT_PROGBITS, .sh_offset = names_at, .sh_size = 1},
			     [3] = {.sh_name = 1 + sizeof(".debug_line"),
				    .sh_type = SHT_PROGBITS,
				    .sh_offset = sizeof(front),
				    .sh_size = cursor_left(&strings)}},
		.names = "\0.debug_line\0.debug_str",
	};
	byte_vec image = {0};
	bytes_append(&image, &front, sizeof(front));
	bytes_append(&image, strings.at, cursor_left(&strings));
	VEC_PUSH(&sections->buffers, image.items);
	return elf_memory((char *)image.items, image.count);
}

struct error *dwarf_sections_open(struct dwarf_sections *sections, int fd, Dwarf **dwarf)
{
	*dwarf = NULL;
	elf_version(EV_CURRENT);
	*sections = (struct dwarf_sections){.elf = elf_begin(fd, ELF_C_READ_MMAP, NULL)};
	if (!sections->elf)
		return NULL;
	uint32_t present = 0;
	TRY(prepare(sections, &present));
	*dwarf = dwarf_begin_elf(sections->elf, DWARF_C_READ, NULL);
	if (!*dwarf && (present & find_needed(".debug_info")))
		return error_create("cannot be read (%s); " REINSTALL, dwarf_errmsg(-1));
	if (!*dwarf && (present & find_needed(".debug_str"))) {
		sections->stand_in = wrap_strings(sections);
		*dwarf = dwarf_begin_elf(sections->stand_in, DWARF_C_READ, NULL);
	}
	return NULL;
}

void dwarf_sections_deinit(struct dwarf_sections *sections)
{
	elf_end(sections->stand_in);
	elf_end(sections->elf);
	VEC_EACH(buffer, &sections->buffers)
		free(*buffer);
	VEC_FREE(&sections->buffers);
}
