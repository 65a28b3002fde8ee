// A type, reduced to what decides how a value is passed and shown.
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "features/values/format.h"

#define MAX_SCALARS 24

enum passing {
	PASS_UNKNOWN,
	PASS_SCALARS,   // in registers, if there are enough
	PASS_MEMORY,    // never in registers
	PASS_EXTENDED,  // long double, also if it is complex or alone in a structure
	PASS_WIDE,      // a vector that is in a register or in memory, as the compiler's flags chose
	PASS_REFERENCE, // a class that cannot be copied bit by bit
};

struct scalar {
	uint16_t offset;
	uint8_t size;
	bool floating;
};

struct type {
	uint8_t shown, passing; // enum value_type, enum passing
	uint8_t scalar_count;
	bool aggregate;
	uint32_t alignment;
	uint64_t size;
	struct scalar scalars[MAX_SCALARS];
	uint32_t enumeration; // one of a `struct enumerations`, plus one; or 0
};

struct enumerator {
	char *name;
	uint64_t value;
};

struct enumeration {
	VEC(struct enumerator) enumerators;
	uint32_t trace_number; // the recorder's, plus one; or 0
};

struct enumerations {
	VEC(struct enumeration *) items;
	struct map by_entry; // while the DWARF is open
};

static inline struct type type_of_scalar(enum value_type shown, uint8_t size)
{
	return (struct type){
		.shown = (uint8_t)shown,
		.passing = PASS_SCALARS,
		.scalar_count = 1,
		.alignment = size,
		.size = size,
		.scalars = {{.size = size, .floating = shown == VALUE_FLOAT}},
	};
}
