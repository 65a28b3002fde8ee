#include "code/file.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <stdio.h>
#include <sys/stat.h>

#include "arch/machine.h"
#include "code/hooks.h"
#include "unwind/cfi_index.h"

static struct error *check_header(const struct binary *binary)
{
	GElf_Ehdr header;
	if (elf_kind(binary->elf) != ELF_K_ELF) {
		bool script = binary->size >= 2 && !memcmp(binary->bytes, "#!", 2);
		return error_create("%s is %s", binary->path,
				    script ? "a script; name its interpreter instead"
					   : "not an ELF program or library");
	}
	if (!gelf_getehdr(binary->elf, &header))
		return error_create("%s has a damaged ELF header", binary->path);
	if (header.e_ident[EI_CLASS] != ELFCLASS64)
		return error_create("%s is a 32-bit program; weft traces only " MACHINE_NAME " programs", binary->path);
	if (header.e_machine != MACHINE_ELF || header.e_ident[EI_DATA] != ELFDATA2LSB) {
		const char *machine = dwelf_elf_e_machine_string(header.e_machine);
		return error_create("%s is built for %s; weft traces only " MACHINE_NAME " programs", binary->path,
				    machine ? machine : "another processor");
	}
	if (header.e_type != ET_EXEC && header.e_type != ET_DYN)
		return error_create("%s is not a linked program or library", binary->path);
	return NULL;
}

static struct error *add_segment(struct binary *binary, const GElf_Phdr *header)
{
	if (header->p_offset > binary->size || header->p_filesz > binary->size - header->p_offset)
		return error_create("%s is cut short: a segment lies past the end of the file", binary->path);
	bool fits_memory = header->p_vaddr < MACHINE_ADDRESS_LIMIT && header->p_memsz < MACHINE_ADDRESS_LIMIT;
	bool overlaps = binary->segments.count && header->p_vaddr < binary->end;
	if (!fits_memory || overlaps || header->p_filesz > header->p_memsz)
		return error_create("%s is damaged: its segments overlap or lie outside memory", binary->path);
	if (!binary->segments.count)
		binary->start = align_down(header->p_vaddr, MACHINE_PAGE_SIZE);
	binary->end = header->p_vaddr + header->p_memsz;
	struct segment segment = {
		.address = header->p_vaddr,
		.file_offset = header->p_offset,
		.file_size = header->p_filesz,
		.memory_size = header->p_memsz,
		.executable = header->p_flags & PF_X,
		.writable = header->p_flags & PF_W,
	};
	VEC_PUSH(&binary->segments, segment);
	return NULL;
}

// Segments may share a few bytes. But all later work grows with what they load, so that must not dwarf the file.
static bool repeats_itself(const struct binary *binary)
{
	uint64_t loaded = 0;
	VEC_EACH(segment, &binary->segments)
		loaded += segment->file_size;
	return loaded / 4 > binary->size;
}

static const char *string_at(const struct binary *binary, uint64_t address)
{
	struct cursor cursor = binary_at(binary, address);
	const char *text = cursor_string(&cursor);
	return cursor.failed ? NULL : text;
}

static void read_dynamic(struct binary *binary)
{
	uint64_t soname = binary_dynamic_value(binary, DT_SONAME, UINT64_MAX);
	if (soname != UINT64_MAX)
		binary->soname = string_at(binary, binary_dynamic_value(binary, DT_STRTAB, 0) + soname);
	binary->text_relocations = binary_dynamic_value(binary, DT_TEXTREL, UINT64_MAX) != UINT64_MAX ||
				   (binary_dynamic_value(binary, DT_FLAGS, 0) & DF_TEXTREL);
}

static struct error *read_segments(struct binary *binary)
{
	size_t count;
	uint64_t interpreter = 0, eh_frame_header = 0;
	if (elf_getphdrnum(binary->elf, &count))
		return error_create("%s has damaged program headers", binary->path);
	for (size_t i = 0; i < count; i++) {
		GElf_Phdr header;
		if (!gelf_getphdr(binary->elf, (int)i, &header))
			return error_create("%s has damaged program headers", binary->path);
		if (header.p_type == PT_LOAD)
			TRY(add_segment(binary, &header));
		else if (header.p_type == PT_INTERP)
			interpreter = header.p_vaddr;
		else if (header.p_type == PT_DYNAMIC)
			binary->dynamic_address = header.p_vaddr;
		else if (header.p_type == PT_GNU_EH_FRAME)
			eh_frame_header = header.p_vaddr;
	}
	if (!binary->segments.count)
		return error_create("%s has nothing to load: it is cut short or damaged", binary->path);
	if (repeats_itself(binary))
		return error_create("%s is damaged: its segments load the same bytes many times over", binary->path);
	binary->interpreter = interpreter ? string_at(binary, interpreter) : NULL;
	struct cursor section = elf_section_named(binary->elf, ".eh_frame", &binary->eh_frame_address);
	binary->eh_frame_size = cursor_left(&section);
	if (!binary->eh_frame_size && eh_frame_header) {
		struct cfi_index index;
		cfi_index_read(&index, cfi_section_over(binary_at(binary, eh_frame_header), eh_frame_header));
		binary->eh_frame_address = index.eh_frame_address;
		binary->eh_frame_size = UINT32_MAX;
	}
	read_dynamic(binary);
	return NULL;
}

static void add_code_range(struct binary *binary, uint64_t start, uint64_t size, bool linkage)
{
	VEC_EACH(segment, &binary->segments) {
		uint64_t offset = start - segment->address;
		bool inside = offset < segment->file_size && size <= segment->file_size - offset;
		if (segment->executable && inside && size && start >= binary->code_end) {
			VEC_PUSH(&binary->code,
				 (struct code_range){.start = start, .end = start + size, .linkage = linkage});
			binary->code_start = binary->code.items[0].start;
			binary->code_end = start + size;
		}
	}
}

// A short function at the end of a section needs these bytes for its jump.
static void claim_slack(struct binary *binary, const GElf_Shdr *next)
{
	enum {
		MOST_SLACK = 16
	};
	struct code_range *last = binary->code.count > 1 ? &VEC_LAST(&binary->code) - 1 : NULL;
	if (!last || last[1].start != next->sh_addr)
		return;
	uint64_t slack = next->sh_addr - last->end;
	struct cursor bytes = binary_at(binary, last->start);
	if (!slack || slack >= MIN(next->sh_addralign, MOST_SLACK) || !cursor_take(&bytes, last->end - last->start))
		return;
	for (uint64_t i = 0; i < slack; i++)
		if (cursor_u8(&bytes) || bytes.failed)
			return;
	last->slack = (uint8_t)slack;
	last->end = next->sh_addr;
}

struct code_section {
	GElf_Shdr header;
	bool linkage;
};

static int compare_sections(const void *left, const void *right)
{
	const struct code_section *a = left, *b = right;
	return COMPARE(a->header.sh_addr, b->header.sh_addr);
}

static struct error *read_code_ranges(struct binary *binary)
{
	AUTO_VEC VEC(struct code_section) sections = {0};
	size_t names = 0;
	elf_getshdrstrndx(binary->elf, &names);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
		GElf_Shdr header;
		const char *name =
			gelf_getshdr(section, &header) ? elf_strptr(binary->elf, names, header.sh_name) : NULL;
		if (!name || header.sh_type != SHT_PROGBITS || !(header.sh_flags & SHF_EXECINSTR))
			continue;
		bool linkage = !strncmp(name, ".plt", 4) || !strcmp(name, ".iplt");
		VEC_PUSH(&sections, (struct code_section){.header = header, .linkage = linkage});
	}
	// A linker lists a section first if it was given an address for it.
	VEC_SORT(&sections, compare_sections);
	VEC_EACH(section, &sections) {
		add_code_range(binary, section->header.sh_addr, section->header.sh_size, section->linkage);
		claim_slack(binary, &section->header);
	}
	binary->has_sections = binary->code.count > 0;
	if (!binary->has_sections)
		VEC_EACH(segment, &binary->segments)
			add_code_range(binary, segment->address, segment->file_size, false);
	if (binary->code_end - binary->code_start > MAX_CODE_SPAN)
		return error_create("%s has more than 1 GiB of code, which is weft's limit", binary->path);
	return NULL;
}

static struct error *read_file(struct binary *binary)
{
	struct stat status;
	if (fstat(binary->fd, &status) || !S_ISREG(status.st_mode))
		return error_create("%s is not a regular file", binary->path);
	elf_version(EV_CURRENT);
	binary->elf = elf_begin(binary->fd, ELF_C_READ_MMAP, NULL);
	binary->bytes = binary->elf ? (const uint8_t *)elf_rawfile(binary->elf, &binary->size) : NULL;
	if (!binary->bytes)
		return error_create("%s is not an ELF program or library", binary->path);
	TRY(check_header(binary));
	GElf_Ehdr header;
	gelf_getehdr(binary->elf, &header);
	binary->entry = header.e_entry;
	binary->fixed_address = header.e_type == ET_EXEC;
	binary->build_id = elf_build_id(binary->elf);
	TRY(read_segments(binary));
	return read_code_ranges(binary);
}

struct error *binary_open(int fd, const char *path, const char *root, struct binary **out)
{
	struct binary *binary = NEW(struct binary);
	*binary = (struct binary){
		.path = must_strdup(path),
		.real_path = must_strdup(path),
		.root = must_strdup(root),
		.fd = fd,
		.debug_fd = -1,
		.dwz_fd = -1,
	};
	binary->name = basename(binary->path);
	struct error *error = read_file(binary);
	if (error)
		binary_destroy(binary);
	else
		*out = binary;
	return error;
}

void binary_rename(struct binary *binary, const char *path)
{
	free(binary->path);
	binary->path = must_strdup(path);
	binary->name = basename(binary->path);
}

void binary_destroy(struct binary *binary)
{
	if (!binary)
		return;
	elf_end(binary->elf);
	elf_end(binary->debug_elf);
	auto_close(&binary->fd);
	auto_close(&binary->debug_fd);
	auto_close(&binary->dwz_fd);
	VEC_FREE(&binary->segments);
	VEC_FREE(&binary->code);
	VEC_FREE(&binary->symbols);
	strings_deinit(&binary->owned_names);
	VEC_FREE(&binary->frames);
	VEC_FREE(&binary->functions);
	VEC_FREE(&binary->imports);
	VEC_FREE(&binary->code_pointers);
	VEC_FREE(&binary->initializers);
	VEC_FREE(&binary->sequences);
	VEC_FREE(&binary->abort_handlers);
	VEC_FREE(&binary->pointers);
	if (binary->language)
		binary->language->destroy(binary->language_tables);
	free(binary->build_id);
	free(binary->root);
	free(binary->real_path);
	free(binary->path);
	free(binary);
}

bool binary_is_elf(int fd)
{
	char magic[SELFMAG];
	return pread(fd, magic, SELFMAG, 0) == SELFMAG && !memcmp(magic, ELFMAG, SELFMAG);
}
