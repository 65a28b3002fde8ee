// Opens an ELF file, checks its headers, and finds its segments and its code.
#pragma once

#include "code/binary.h"

// Takes over `fd`. Refuses anything but an executable or shared library for this architecture.
struct error *binary_open(int fd, const char *path, const char *root, struct binary **out);
// Makes it go by another path to the same file. Call it before anything else has seen its name.
void binary_rename(struct binary *binary, const char *path);
void binary_destroy(struct binary *binary);
bool binary_is_elf(int fd);
