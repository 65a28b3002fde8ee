// Opens an ELF file, checks its headers, and finds its segments and its code.
#pragma once

#include "code/binary.h"

// Takes over `fd`. Refuses anything but an executable or shared library for this architecture.
struct error *binary_open(int fd, const char *path, const char *root, struct binary **out);
void binary_destroy(struct binary *binary);
bool binary_is_elf(int fd);
