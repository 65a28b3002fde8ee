// The static probes that <sys/sdt.h> leaves in a file.
#pragma once

#include "code/binary.h"

struct marker {
	char *name;           // PROVIDER:NAME
	const char *operands; // as in "-4@%eax 8@16(%rsp)"
	uint64_t address;
	uint64_t semaphore; // the address of a 16-bit count of tracers, or 0
};

typedef VEC(struct marker) marker_vec;

void markers_read(const struct binary *binary, marker_vec *markers);
void markers_deinit(marker_vec *markers);
// For an operand that names a variable. Returns 0 unless exactly one address has that name.
uint64_t markers_find_symbol(const struct binary *binary, const char *name);
