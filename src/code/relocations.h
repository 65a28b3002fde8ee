// What the loader will write: imports, and pointers into code.
#pragma once

#include "code/binary.h"

// Sets `imports`, `code_pointers`, `initializers` and the restartable sequences.
void relocations_load(struct binary *binary);
// Sets `pointers`, for binary_pointer_at().
void binary_load_pointers(struct binary *binary);
