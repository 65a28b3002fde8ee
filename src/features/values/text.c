#include "features/values/text.h"

#include <inttypes.h>

#include "base/units.h"
#include "present/escape.h"

static void append_text(byte_vec *out, const char *text)
{
	bytes_append(out, text, strlen(text));
}

static void append_bytes(byte_vec *out, const struct value *value, bool quoted)
{
	static const char specials[] = "\n\t\r\"\\";
	static const char letters[] = "ntr\"\\";
	for (const char *at = value->text; at < value->text + value->size; at++) {
		const char *special = quoted && *at ? strchr(specials, *at) : NULL;
		if (special)
			bytes_append(out, (char[]){'\\', letters[special - specials]}, 2);
		else
			append_text(out, *at ? (char[]){*at, 0} : "\\x00");
	}
}

char *value_string(const struct value *value)
{
	byte_vec text = {0};
	append_bytes(&text, value, false);
	bytes_string(&text, value->cut ? CUT_MARK : "");
	return (char *)text.items;
}

char *value_describe(const struct value *value)
{
	byte_vec text = {0};
	if (value->name)
		return must_strdup(value->name);
	switch (value->type) {
	case VALUE_SIGNED:
		return must_format("%" PRId64, (int64_t)value->number);
	case VALUE_UNSIGNED:
		return must_format("%" PRIu64, value->number);
	case VALUE_POINTER:
	case VALUE_HEX:
		return must_format("0x%" PRIx64, value->number);
	case VALUE_BOOL:
		return must_strdup(value->number ? "true" : "false");
	case VALUE_FLOAT:
		return must_strdup(label_real(value->real).text);
	case VALUE_LENGTH:
		return must_format("[%" PRIu64 " items]", value->number);
	case VALUE_STRING:
		if (!value->text)
			return value->number ? must_format("0x%" PRIx64 " (unreadable)", value->number)
					     : must_strdup("NULL");
		append_text(&text, "\"");
		append_bytes(&text, value, true);
		bytes_string(&text, value->cut ? "\"" CUT_MARK : "\"");
		return (char *)text.items;
	default:
		return must_strdup("?");
	}
}

char *values_describe(const struct trace *trace, struct captured captured, struct trace_range parameters)
{
	AUTO_VEC byte_vec line = {0};
	for (uint32_t i = 0; i < parameters.count; i++) {
		const char *name = trace->parameters.items[parameters.first + i].name;
		struct value value = value_at(trace, captured, parameters, i);
		AUTO_FREE char *text = value_describe(&value);
		append_text(&line, i ? ", " : "");
		append_text(&line, name);
		append_text(&line, *name ? "=" : "");
		append_text(&line, text);
	}
	VEC_PUSH(&line, 0);
	return escape_text((char *)line.items, "");
}

void value_json(struct json *json, const char *key, const struct value *value)
{
	AUTO_FREE char *text = value->text ? value_string(value) : NULL;
	if (value->name || value->type == VALUE_STRING || value->type == VALUE_UNKNOWN)
		json_string(json, key, value->name ? value->name : text);
	else if (value->type == VALUE_SIGNED)
		json_signed(json, key, (int64_t)value->number);
	else if (value->type == VALUE_POINTER)
		json_address(json, key, value->number);
	else if (value->type == VALUE_BOOL)
		json_bool(json, key, value->number);
	else if (value->type == VALUE_FLOAT)
		json_real(json, key, value->real);
	else
		json_number(json, key, value->number);
}

void values_json(struct json *json, const char *key, const struct trace *trace, struct captured captured,
		 struct trace_range parameters)
{
	if (!parameters.count) {
		json_string(json, key, NULL);
		return;
	}
	json_open(json, key, '[');
	for (uint32_t i = 0; i < parameters.count; i++) {
		struct value value = value_at(trace, captured, parameters, i);
		value_json(json, NULL, &value);
	}
	json_close(json, ']');
}
