// A function's parameters and results: their types, and where they are said to be.
#pragma once

#include "base/map.h"
#include "code/source.h"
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

struct location {
	enum {
		LOCATION_NONE,
		LOCATION_REGISTER, // by its number in DWARF
		LOCATION_STACK,    // so many bytes above the return address's end
		LOCATION_CONSTANT,
	} kind;
	int64_t number;
};

// Where a function that was not optimised keeps a parameter, once its prologue is done.
struct home {
	enum {
		HOME_NONE,
		HOME_BY_REGISTER,
		HOME_BY_CALLER, // from the return address's end
	} kind;
	uint8_t reg; // by its number in DWARF
	int64_t offset;
};

struct parameter {
	const char *name; // or NULL
	struct type type;
	struct location told; // where DWARF has it at the entry
	bool described;       // DWARF has it anywhere
	bool listed;          // and says for which addresses
	struct home home;
	struct location arrivals[2]; // where the prologue takes its first two scalars from
	struct location places[2];   // of those, by the calling convention
};

typedef VEC(struct parameter) parameter_vec;

enum convention {
	CONVENTION_C,
	CONVENTION_GO_STACK,
	CONVENTION_GO_REGISTERS,
};

struct signature {
	parameter_vec parameters, results;
	bool from_gcc, optimised, external;
	bool may_omit_objects; // it is clang's C++
	bool unusual;          // it says that it has a convention of its own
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

// What is learnt from one function for the rest of its module.
struct signature_reader {
	struct sources *sources;
	struct enumerations *enumerations;
	struct map optimised_by_unit;
};

// Returns false if DWARF does not describe the function. Names live as long as the sources. `is_clone` says that the
// compiler may have dropped some of the parameters that the source has.
bool signature_read(struct signature_reader *reader, uint64_t address, bool is_clone, struct signature *signature);
void signature_deinit(struct signature *signature);
void enumerations_deinit(struct enumerations *enumerations);

// A type of one scalar.
static inline struct type type_of_scalar(enum value_type shown, uint8_t size)
{
	return (struct type){(uint8_t)shown, PASS_SCALARS, 1, false, size, size, {{0, size, shown == VALUE_FLOAT}}};
}
