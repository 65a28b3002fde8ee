// The interpreter in one traced process, as the drain knows it. The drain's lock is held.
#pragma once

#include "capture/code_views.h"
#include "capture/sink.h"
#include "features/python/code_object.h"
#include "features/python/versions.h"

struct known_code {
	uint32_t function; // the trace's number; or NO_INDEX for one that is left out
	line_start_vec lines;
};

struct interpreter {
	const struct python_module *python; // NULL if the process has none that weft can read
	const struct known_module *module;
	uint64_t bias;
	uint64_t gil; // or 0, until it has been found
	VEC(struct known_code) codes;
	struct map code_by_key;
};

extern const struct capture_hooks python_capture_hooks;

// NULL if there is none.
struct interpreter *interpreter_of(const struct code_views *code);
// NULL if the object is gone.
const struct known_code *interpreter_find_code(struct sink *sink, const struct code_views *code, uint64_t address,
					       uint32_t hash);
// The address of the global interpreter lock, if threads wait for that on this futex; or else 0.
uint64_t interpreter_gil_of_futex(const struct code_views *code, uint64_t futex);
