// What the fuzz targets share. To run one for longer than the tests do: build-sanitized/tests/fuzz_NAME SEED_FOLDER
#pragma once

#include <stdio.h>

#include "model/calls.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

enum option {
	OPTION_RAW = 1,
	OPTION_FROM = 2,
	OPTION_TO = 4,
	OPTION_NEVER = 8,
	OPTION_UNDER = 16,
	OPTION_THREAD = 32,
	OPTION_BY_THREAD = 64,
	OPTION_GOROUTINE = 128,
};

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

_Noreturn void fuzz_fail(const char *file, int line, const char *condition);
// A file in memory, which the caller closes.
int fuzz_file(const void *bytes, size_t size);
// Destroys the error, if there is one, after checking that it says something.
bool fuzz_refused(struct error *error);
// Runs every kind of reader over the trace, and checks that they agree. The bits of `options` choose filters.
struct walk_summary fuzz_read_trace(struct trace *trace, uint8_t options);
