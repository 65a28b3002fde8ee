// A value with a type, such as an argument of a call, as text and as JSON.
#pragma once

#include "present/json.h"

// What ends a text that was cut.
#define ELLIPSIS "\u2026"

enum datum_type {
	DATUM_UNKNOWN,
	DATUM_SIGNED,
	DATUM_UNSIGNED,
	DATUM_HEX, // unsigned, and shown that way to people
	DATUM_POINTER,
	DATUM_BOOL,
	DATUM_FLOAT,
	DATUM_STRING,
	DATUM_LENGTH, // of a slice
	DATUM_TYPE_COUNT,
};

struct datum {
	enum datum_type type;
	uint64_t number; // extended to 64 bits
	double real;
	const char *name; // that stands for the number, or NULL
	// For a string. Without `text`, the number is an address that could not be read.
	const char *text;
	size_t size;
	bool cut;
};

// A string's bytes, with an ellipsis if it was cut and \x00 for each NUL. The caller frees this and the next.
char *datum_string(const struct datum *datum);
// As C would write it, or ? if it is unknown.
char *datum_describe(const struct datum *datum);
// A pointer is a string.
void datum_json(struct json *json, const char *key, const struct datum *datum);
