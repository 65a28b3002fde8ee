#include "present/json.h"

#include <inttypes.h>
#include <math.h>

#include "base/units.h"
#include "present/escape.h"

// The result's fields and their rows each get a line. What is inside a row shares it.
enum {
	DEEPEST_BREAK = 2
};

struct json json_inline(FILE *out)
{
	return (struct json){out, DEEPEST_BREAK + 1};
}

static void begin_item(struct json *json, const char *key)
{
	if (json->has_items)
		putc_unlocked(',', json->out);
	if (json->depth && json->depth <= DEEPEST_BREAK)
		fputs_unlocked(json->depth == 1 ? "\n " : "\n  ", json->out);
	else if (json->has_items)
		putc_unlocked(' ', json->out);
	json->has_items = true;
	if (key) {
		escape_print_json(json->out, key);
		fputs_unlocked(": ", json->out);
	}
}

void json_open(struct json *json, const char *key, char bracket)
{
	begin_item(json, key);
	putc_unlocked(bracket, json->out);
	json->depth++;
	json->has_items = false;
}

void json_close(struct json *json, char bracket)
{
	if (json->has_items && json->depth <= DEEPEST_BREAK)
		fputs_unlocked(json->depth == 1 ? "\n" : "\n ", json->out);
	putc_unlocked(bracket, json->out);
	json->has_items = true;
	if (--json->depth == 0)
		putc_unlocked('\n', json->out);
}

void json_string(struct json *json, const char *key, const char *text)
{
	begin_item(json, key);
	if (text)
		escape_print_json(json->out, text);
	else
		fputs_unlocked("null", json->out);
}

void json_number(struct json *json, const char *key, uint64_t number)
{
	char digits[20];
	char *at = digits + sizeof(digits);
	begin_item(json, key);
	do {
		*--at = (char)('0' + number % 10);
		number /= 10;
	} while (number);
	fwrite_unlocked(at, 1, (size_t)(digits + sizeof(digits) - at), json->out);
}

void json_optional(struct json *json, const char *key, uint64_t number)
{
	if (number == JSON_NULL)
		json_string(json, key, NULL);
	else
		json_number(json, key, number);
}

void json_decimal(struct json *json, const char *key, double number)
{
	begin_item(json, key);
	fprintf(json->out, "%.3f", number);
}

void json_signed(struct json *json, const char *key, int64_t number)
{
	if (number >= 0)
		return json_number(json, key, (uint64_t)number);
	begin_item(json, key);
	fprintf(json->out, "%" PRId64, number);
}

void json_real(struct json *json, const char *key, double number)
{
	begin_item(json, key);
	fprintf(json->out, isfinite(number) ? "%s" : "\"%s\"", label_real(number).text);
}

void json_address(struct json *json, const char *key, uint64_t address)
{
	begin_item(json, key);
	fprintf(json->out, "\"0x%" PRIx64 "\"", address);
}

void json_bool(struct json *json, const char *key, bool value)
{
	begin_item(json, key);
	fputs_unlocked(value ? "true" : "false", json->out);
}
