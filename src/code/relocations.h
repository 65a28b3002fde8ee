// What the loader will write: imports, and pointers into code.
#pragma once

#include "code/binary.h"

// Sets `imports`.
void relocations_load_imports(struct binary *binary);
// Sets `code_pointers`, `initializers` and the restartable sequences.
void relocations_find_pointers(struct binary *binary);
// Sets `pointers`, for binary_pointer_at().
void binary_load_pointers(struct binary *binary);
