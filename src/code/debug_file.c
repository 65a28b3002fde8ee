#include "code/debug_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>
#include <zlib.h>

static bool belongs_to(const struct binary *binary, Elf *elf, uint32_t checksum)
{
	if (*binary->build_id) {
		AUTO_FREE char *build_id = elf_build_id(elf);
		return !strcmp(build_id, binary->build_id);
	}
	size_t size;
	const char *bytes = elf_rawfile(elf, &size);
	return bytes && crc32_z(0, (const Bytef *)bytes, size) == checksum;
}

// Takes over `path`.
static bool try_path(struct binary *binary, char *path, uint32_t checksum)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	free(path);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) || !S_ISREG(status.st_mode))
		return false;
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	if (!elf || elf_kind(elf) != ELF_K_ELF || !belongs_to(binary, elf, checksum)) {
		elf_end(elf);
		return false;
	}
	binary->debug_elf = elf;
	binary->debug_fd = take_fd(&fd);
	return true;
}

static bool try_store(struct binary *binary, const char *root, const char *store)
{
	const char *id = binary->build_id;
	if (strlen(id) > 2 && try_path(binary, must_format("%s%s/.build-id/%.2s/%s.debug", root, store, id, id + 2), 0))
		return true;
	GElf_Word checksum;
	const char *link = dwelf_elf_gnu_debuglink(binary->elf, &checksum);
	if (!link || strchr(link, '/'))
		return false;
	AUTO_FREE char *folder = must_strndup(binary->path, (size_t)(binary->name - binary->path));
	return try_path(binary, must_format("%s%s%s", root, folder, link), checksum) ||
	       try_path(binary, must_format("%s%s.debug/%s", root, folder, link), checksum) ||
	       try_path(binary, must_format("%s%s/%s%s", root, store, folder, link), checksum);
}

void debug_file_load(struct binary *binary)
{
	const char *store = getenv("WEFT_DEBUG_DIR");
	if (store && *store && try_store(binary, "", store))
		return;
	if (!try_store(binary, binary->root, "/usr/lib/debug") && *binary->root)
		try_store(binary, "", "/usr/lib/debug");
}
