// What a feature tells of a language whose functions have a calling convention of their own. Such a convention passes
// a structure field by field, and may have several results. DWARF lists those among the parameters.
#pragma once

#include <elfutils/libdw.h>

#include "code/binary.h"
#include "features/values/types.h"

struct frame_key;
struct plan;
struct signature;

struct value_language {
	bool (*owns)(const struct binary *binary, const struct function *function);

	// Its types in DWARF.
	int dwarf_number;
	enum value_type (*show_aggregate)(Dwarf_Die *type);
	// Its types as the user names them.
	uint8_t int_size, string_words, slice_words;

	// Sets the places that can be relied on. The types are the user's, unless they are `from_dwarf`.
	void (*place)(const struct binary *binary, const struct function *function, struct signature *signature,
		      bool from_dwarf);
	// Sets how the function's frame is recognised at its exit. Returns false if it cannot be.
	bool (*find_frame_key)(struct plan *plan, uint32_t function, struct frame_key *key);
};

typedef VEC(const struct value_language *) language_vec;

// Each returns NULL for a language that follows C's convention.
static inline const struct value_language *language_of_function(const language_vec *languages,
								const struct binary *binary, uint32_t function)
{
	VEC_EACH(language, languages)
		if ((*language)->owns(binary, &binary->functions.items[function]))
			return *language;
	return NULL;
}

static inline const struct value_language *language_in_dwarf(const language_vec *languages, int number)
{
	VEC_EACH(language, languages)
		if ((*language)->dwarf_number == number)
			return *language;
	return NULL;
}
