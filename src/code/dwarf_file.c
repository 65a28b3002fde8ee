#include "code/dwarf_file.h"

struct dwarf_file dwarf_file_open(int fd, const char *path, const char *root)
{
	(void)path;
	(void)root;
	return (struct dwarf_file){.dwarf = dwarf_begin(fd, DWARF_C_READ)};
}

struct dwarf_file binary_open_dwarf(const struct binary *binary)
{
	struct dwarf_file file = {0};
	if (binary->debug_elf)
		file = dwarf_file_open(binary->debug_fd, binary->path, binary->root);
	return file.dwarf ? file : dwarf_file_open(binary->fd, binary->path, binary->root);
}

void dwarf_file_deinit(struct dwarf_file *file)
{
	dwarf_end(file->dwarf);
	free(file->problem);
}
