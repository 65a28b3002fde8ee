// Finds a binary's separate debug file, in the places where debuggers look.
#pragma once

#include "code/binary.h"

// Sets `debug_elf` and `debug_fd`, if there is one.
void debug_file_load(struct binary *binary);
