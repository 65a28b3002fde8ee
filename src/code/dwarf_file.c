#include "code/dwarf_file.h"

#include <fcntl.h>

#include "code/debug_file.h"
#include "code/mini_debug.h"
#include "code/split_dwarf.h"

// Where DWARF is read from.
struct origin {
	int fd;
	int dwz_fd; // if that file has been found already, or -1
	const char *path, *root;
};

// Errors here are phrases, as dwarf_sections_open()'s are.
static struct error *add_dwz(struct dwarf_file *file, const struct origin *origin)
{
	AUTO(dwz_link_deinit) struct dwz_link link = dwz_link_read(origin->fd);
	if (!link.path)
		return NULL;
	AUTO_CLOSE int fd = origin->dwz_fd >= 0 ? fcntl(origin->dwz_fd, F_DUPFD_CLOEXEC, 0)
						: debug_file_find_dwz(origin->fd, &link, origin->root);
	if (fd < 0)
		return error_create("needs the dwz file %s, which is missing or from another build; install the debug "
				    "package that has it, put it in $WEFT_DEBUG_DIR, or set DEBUGINFOD_URLS",
				    link.path);
	struct error *error = dwarf_sections_open(&file->dwz_sections, fd, &file->dwz);
	if (!error && !file->dwz)
		error = error_create("has no DWARF; install or build it again");
	if (error) {
		struct error *whole = error_create("needs the dwz file %s, which %s", link.path, error->message);
		error_destroy(error);
		return whole;
	}
	file->dwz_fd = take_fd(&fd);
	dwarf_setalt(file->dwarf, file->dwz);
	return NULL;
}

static struct error *open_parts(struct dwarf_file *file, const struct origin *origin)
{
	TRY(dwarf_sections_open(&file->sections, origin->fd, &file->dwarf));
	if (!file->dwarf)
		return NULL;
	struct error *error = add_dwz(file, origin);
	file->lacks_dwz = error != NULL;
	return error ? error : split_dwarf_check(file->dwarf, origin->path, origin->root);
}

static struct dwarf_file open_origin(const struct origin *origin)
{
	struct dwarf_file file = {0};
	struct error *error = open_parts(&file, origin);
	if (error)
		file.problem = must_format("the debug information of %s %s", basename(origin->path), error->message);
	error_destroy(error);
	return file;
}

struct dwarf_file dwarf_file_open(int fd, const char *path, const char *root)
{
	return open_origin(&(struct origin){.fd = fd, .dwz_fd = -1, .path = path, .root = root});
}

struct dwarf_file binary_open_dwarf(const struct binary *binary)
{
	struct origin origin = {
		.fd = binary->debug_fd, .dwz_fd = binary->dwz_fd, .path = binary->path, .root = binary->root};
	struct dwarf_file separate = binary->debug_elf ? open_origin(&origin) : (struct dwarf_file){0};
	if (separate.dwarf)
		return separate;
	origin.fd = binary->fd;
	struct dwarf_file own = open_origin(&origin);
	if (!own.dwarf && separate.problem) {
		dwarf_file_deinit(&own);
		return separate;
	}
	dwarf_file_deinit(&separate);
	if (!own.dwarf && !own.problem && !binary->debug_elf && mini_debug_is_foreign(binary->elf))
		own.problem =
			must_format("the MiniDebugInfo of %s (.gnu_debugdata) is damaged, or is not compressed with "
				    "xz; install its debug file, or set DEBUGINFOD_URLS",
				    binary->name);
	return own;
}

void dwarf_file_deinit(struct dwarf_file *file)
{
	dwarf_end(file->dwarf);
	dwarf_end(file->dwz);
	dwarf_sections_deinit(&file->sections);
	dwarf_sections_deinit(&file->dwz_sections);
	if (file->dwz)
		close(file->dwz_fd);
	free(file->problem);
}
