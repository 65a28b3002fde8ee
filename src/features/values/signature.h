// A function's parameters and results: their types, and where they are said to be.
#pragma once

#include "base/map.h"
#include "code/source.h"
#include "features/values/language.h"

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

// Where the parameter is, if it begins `offset` bytes into the arguments on the stack.
static inline void parameter_place_on_stack(struct parameter *parameter, uint64_t offset)
{
	const struct type *type = &parameter->type;
	for (size_t i = 0; i < MIN(type->scalar_count, ARRAY_SIZE(parameter->places)); i++)
		parameter->places[i] = (struct location){LOCATION_STACK, (int64_t)offset + type->scalars[i].offset};
}

struct signature {
	parameter_vec parameters, results;
	bool from_gcc, optimised, external;
	bool may_omit_objects; // it is clang's C++
	bool unusual;          // it says that it has a convention of its own
};

// What is learnt from one function for the rest of its module.
struct signature_reader {
	struct sources *sources;
	struct enumerations *enumerations;
	const language_vec *languages;
	struct map optimised_by_unit;
};

// Returns false if DWARF does not describe the function. Names live as long as the sources. `is_clone` says that the
// compiler may have dropped some of the parameters that the source has.
bool signature_read(struct signature_reader *reader, uint64_t address, bool is_clone, struct signature *signature);
void signature_deinit(struct signature *signature);

// Inserts a word that DWARF does not list.
void parameters_insert_word(parameter_vec *parameters, size_t index, enum value_type shown);
void parameters_remove(parameter_vec *parameters, size_t index);
void parameters_forget_places(parameter_vec *parameters);
