// What this feature asks of the machine. The machine's folder implements this.
#pragma once

#include <stdint.h>

// NULL for a number that weft does not know.
const char *syscall_name(uint32_t number);
