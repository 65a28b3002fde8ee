// Finds where a function's arguments and results can be relied on to be.
#pragma once

#include "features/values/convention_arch.h"
#include "features/values/request.h"

// What serves all of one module's functions.
struct placer {
	const struct binary *binary;
	struct enumerations *enumerations;
	const language_vec *languages;

	struct signature_reader reader;
	call_site_vec calls;
	bool has_calls, any_typed;
	const struct value_request *untyped; // a glob that matched a function without types, or NULL
};

// Frees and forgets what it has learnt.
void placer_reset(struct placer *placer);
// Why the DWARF that it has looked at cannot all be read, or NULL.
const char *placer_problem(const struct placer *placer);
// Returns false if nothing gives the function's types. Otherwise only places that can be relied on are set.
bool placer_describe(struct placer *placer, uint32_t function, const struct value_request *request,
		     struct signature *signature);
