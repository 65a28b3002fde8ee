// Recognises a file that holds CPython, and knows the layouts of its versions.
#pragma once

#include "features/python/layout.h"
#include "probes/plan.h"

struct python_module {
	const struct python_layout *layout; // NULL if weft does not know its version
	char *version;                      // for people
	uint64_t runtime;                   // the address of _PyRuntime
	uint64_t runtime_interpreter;       // the offset in that of its pointer to the main one
	uint32_t loop, cold_loop;           // the function that runs bytecode, and its cold part; or NO_INDEX
};

extern const struct probe_hooks python_probe_hooks;

// NULL for any other file. It takes NULL too.
const struct python_module *python_module(const struct plan *plan);
