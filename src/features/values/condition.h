// The expression of --when.
#pragma once

#include "base/error.h"
#include "features/values/capturing.h"
#include "features/values/shapes.h"

struct term {
	enum {
		TERM_ARGUMENT,
		TERM_NAME,
		TERM_NUMBER,
		TERM_TEXT,
	} kind;
	uint64_t number; // or the argument's, or the text's size
	bool negative;
	char *text;
};

// As a struct test, but for any function.
struct comparison {
	struct term left, right;
	uint8_t relations, next[2];
	size_t offset; // in the expression
};

struct condition {
	const char *text;
	VEC(struct comparison) comparisons;
};

// `text` must outlive it. Deinitialise it even after a failure, which sets `*offset` to the place in `text`.
struct error *condition_parse(struct condition *condition, const char *text, size_t *offset);
void condition_deinit(struct condition *condition);
// Makes the tests for values of these shapes. Fails in the same way.
struct error *condition_bind(const struct condition *condition, const shape_vec *shapes, struct capturing *capturing,
			     size_t *offset);
