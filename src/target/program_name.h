// The path by which a process's program was started. Its memory map has only the file's own, which for a symlink is
// not the name that the user knows.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// `fd` is a file that the process has mapped from `real_path`. Returns NULL unless that is its program. Otherwise it
// returns an absolute path that leads to the file, which is `real_path` if no other is known. The caller frees it.
char *program_name_find(pid_t tid, int fd, const char *real_path);
// Whether it is like /proc/self/exe or /dev/fd/3, whose last parts are nobody's name for a program.
bool program_name_is_magic(const char *path);
