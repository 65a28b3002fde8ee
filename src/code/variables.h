// Names for addresses in a file's data.
#pragma once

#include "code/binary.h"

struct variable_query {
	uint64_t address;
	char *name; // the answer, which the caller frees: the demangled name, then any fields; or NULL
};

typedef bool type_name_test(const char *type_name);

// The queries are sorted by address. Fields are followed down to a type that `stops_at` accepts.
void variables_name(struct binary *binary, struct variable_query *queries, size_t count, type_name_test *stops_at);
