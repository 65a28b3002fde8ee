// The static probes that <sys/sdt.h> leaves in a file.
#pragma once

#include "code/binary.h"

struct static_probe {
	char *name;           // PROVIDER:NAME
	const char *operands; // as in "-4@%eax 8@16(%rsp)"
	uint64_t address;
	uint64_t semaphore; // the address of a 16-bit count of tracers, or 0
};

typedef VEC(struct static_probe) static_probe_vec;

void static_probes_read(const struct binary *binary, static_probe_vec *static_probes);
void static_probes_deinit(static_probe_vec *static_probes);
// For an operand that names a variable. Returns 0 unless exactly one address has that name.
uint64_t static_probes_find_symbol(const struct binary *binary, const char *name);
