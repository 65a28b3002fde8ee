// Streams JSON. `key` is NULL for the outermost value and inside arrays.
#pragma once

#include <stdio.h>

#include "base/util.h"

struct json {
	FILE *out;
	unsigned depth;
	bool has_items; // in the innermost open value
};

// For a value within a line that the caller writes.
struct json json_inline(FILE *out);
// `bracket` is '{' or '['; json_close() takes its partner.
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);
// NULL gives null.
void json_string(struct json *json, const char *key, const char *text);
void json_number(struct json *json, const char *key, uint64_t number);
#define JSON_NULL UINT64_MAX
void json_optional(struct json *json, const char *key, uint64_t number);
void json_decimal(struct json *json, const char *key, double number);
void json_signed(struct json *json, const char *key, int64_t number);
// With all its digits. What is not finite is a string.
void json_real(struct json *json, const char *key, double number);
void json_address(struct json *json, const char *key, uint64_t address);
void json_bool(struct json *json, const char *key, bool value);
