#include "code/debug_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <sys/stat.h>
#include <zlib.h>

#include "code/debug_cache.h"

#define SYSTEM_STORE "/usr/lib/debug"

struct search {
	const char *build_id; // or "", and then the debuglink's checksum tells
	const char *root;
	const char *folder; // of the file that has the link, with its last slash
	const char *link;   // or NULL
	uint32_t checksum;
	int fd; // what has been found
};

// Tries the places that a link may mean. `store` is a folder like /usr/lib/debug, under `root`.
typedef bool link_follower(struct search *search, const char *root, const char *store);

static void auto_elf_end(Elf **elf)
{
	elf_end(*elf);
}

// Or NULL.
static Elf *begin_elf(int fd)
{
	struct stat status;
	if (fd < 0 || fstat(fd, &status) || !S_ISREG(status.st_mode))
		return NULL;
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	if (elf_kind(elf) == ELF_K_ELF)
		return elf;
	elf_end(elf);
	return NULL;
}

static int open_file(const char *path)
{
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static char *folder_of(const char *path)
{
	return must_strndup(path, (size_t)(basename(path) - path));
}

static bool has_section(Elf *elf, const char *name)
{
	uint64_t address;
	return !elf_section_named(elf, name, &address).failed;
}

bool debug_file_has_dwarf(Elf *elf)
{
	return has_section(elf, ".debug_info") || has_section(elf, ".zdebug_info");
}

bool debug_file_is_build_id(const char *text)
{
	size_t length = strspn(text, "0123456789abcdef");
	return length && length % 2 == 0 && length <= 2 * MAX_BUILD_ID_SIZE && !text[length];
}

bool debug_file_matches(int fd, const char *build_id)
{
	AUTO(auto_elf_end) Elf *elf = begin_elf(fd);
	if (!elf)
		return false;
	AUTO_FREE char *found = elf_build_id(elf);
	// A dwz file may have only strings.
	bool is_of_use = has_section(elf, ".symtab") || debug_file_has_dwarf(elf) || has_section(elf, ".debug_str");
	return is_of_use && !strcmp(found, build_id);
}

static bool has_checksum(int fd, uint32_t checksum)
{
	AUTO(auto_elf_end) Elf *elf = begin_elf(fd);
	size_t size;
	const char *bytes = elf ? elf_rawfile(elf, &size) : NULL;
	return bytes && crc32_z(0, (const Bytef *)bytes, size) == checksum;
}

// Takes over `path`, which may be NULL.
static bool try_path(struct search *search, char *path)
{
	AUTO_CLOSE int fd = path ? open_file(path) : -1;
	free(path);
	bool belongs =
		*search->build_id ? debug_file_matches(fd, search->build_id) : has_checksum(fd, search->checksum);
	if (belongs)
		search->fd = take_fd(&fd);
	return belongs;
}

static bool follow_debuglink(struct search *search, const char *root, const char *store)
{
	const char *folder = search->folder, *link = search->link;
	if (strchr(link, '/'))
		return false;
	return try_path(search, must_format("%s%s%s", root, folder, link)) ||
	       try_path(search, must_format("%s%s.debug/%s", root, folder, link)) ||
	       try_path(search, must_format("%s%s/%s%s", root, store, folder, link));
}

static bool follow_dwz_link(struct search *search, const char *root, const char *store)
{
	const char *folder = search->folder, *link = search->link, *name = basename(link);
	// Distributions keep them in this folder of the store, which may have been unpacked anywhere.
	const char *in_store = strstr(link, ".dwz/");
	return try_path(search, must_format("%s%s%s", root, *link == '/' ? "" : folder, link)) ||
	       try_path(search, must_format("%s%s/%s", root, store, in_store ? in_store : link)) ||
	       try_path(search, must_format("%s%s/%s", root, store, name)) ||
	       try_path(search, must_format("%s%s%s", root, folder, name));
}

static bool try_store(struct search *search, const char *root, const char *store, link_follower *follow)
{
	const char *id = search->build_id;
	if (strlen(id) > 2 && try_path(search, must_format("%s%s/.build-id/%.2s/%s.debug", root, store, id, id + 2)))
		return true;
	return search->link && follow(search, root, store);
}

// Returns the file, or -1.
static int search_everywhere(struct search *search, link_follower *follow)
{
	const char *store = getenv("WEFT_DEBUG_DIR");
	bool is_found = (store && *store && try_store(search, "", store, follow)) ||
			try_store(search, search->root, SYSTEM_STORE, follow) ||
			(*search->root && try_store(search, "", SYSTEM_STORE, follow)) ||
			(*search->build_id && try_path(search, debug_cache_path(search->build_id)));
	return is_found ? search->fd : -1;
}

// `elf` is the file at `path`, or NULL.
static int find_for(Elf *elf, const char *build_id, const char *path, const char *root)
{
	AUTO_FREE char *folder = folder_of(path);
	struct search search = {.build_id = build_id, .root = root, .folder = folder};
	search.link = elf ? dwelf_elf_gnu_debuglink(elf, &search.checksum) : NULL;
	return search_everywhere(&search, follow_debuglink);
}

void debug_file_load(struct binary *binary)
{
	AUTO_CLOSE int fd = find_for(binary->elf, binary->build_id, binary->real_path, binary->root);
	binary->debug_elf = begin_elf(fd);
	if (binary->debug_elf)
		binary->debug_fd = take_fd(&fd);
	// By the time that the DWARF is read, the process and its root may be gone.
	bool is_separate = binary->debug_elf && debug_file_has_dwarf(binary->debug_elf);
	int dwarf_fd = is_separate ? binary->debug_fd : binary->fd;
	AUTO(dwz_link_deinit) struct dwz_link link = dwz_link_read(dwarf_fd);
	if (link.path && binary->dwz_fd < 0)
		binary->dwz_fd = debug_file_find_dwz(dwarf_fd, &link, binary->root);
}

int debug_file_find(const char *build_id, const char *path)
{
	if (!debug_file_is_build_id(build_id))
		return -1;
	AUTO_FREE char *real_path = realpath(path, NULL);
	struct stat status;
	// The path comes from a trace, and merely opening a device may have an effect.
	bool is_file = real_path && !stat(real_path, &status) && S_ISREG(status.st_mode);
	AUTO_CLOSE int own_fd = is_file ? open_file(real_path) : -1;
	AUTO(auto_elf_end) Elf *elf = begin_elf(own_fd);
	int fd = find_for(elf, build_id, is_file ? real_path : path, "");
	return fd < 0 && debug_file_matches(own_fd, build_id) ? take_fd(&own_fd) : fd;
}

struct dwz_link dwz_link_read(int fd)
{
	AUTO(auto_elf_end) Elf *elf = begin_elf(fd);
	if (!elf)
		return (struct dwz_link){0};
	uint64_t address;
	struct cursor section = elf_section_named(elf, ".gnu_debugaltlink", &address);
	const char *path = cursor_string(&section);
	size_t id_size = cursor_left(&section);
	if (!id_size || id_size > MAX_BUILD_ID_SIZE)
		return (struct dwz_link){0};
	return (struct dwz_link){.path = must_strdup(path), .build_id = build_id_text(section.at, id_size)};
}

void dwz_link_deinit(struct dwz_link *link)
{
	free(link->path);
	free(link->build_id);
}

int debug_file_find_dwz(int fd, const struct dwz_link *link, const char *root)
{
	// A relative link starts where the file really is, and not among the symlinks of .build-id.
	char path[PATH_MAX] = "";
	AUTO_FREE char *handle = must_format("/proc/self/fd/%d", fd);
	if (readlink(handle, path, sizeof(path) - 1) < 0)
		*path = 0;
	AUTO_FREE char *folder = folder_of(path);
	struct search search = {.build_id = link->build_id, .root = root, .folder = folder, .link = link->path};
	return search_everywhere(&search, follow_dwz_link);
}
