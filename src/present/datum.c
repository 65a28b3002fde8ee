#include "present/datum.h"

#include <inttypes.h>

#include "base/bytes.h"
#include "base/units.h"

static void append_text(byte_vec *out, const char *text)
{
	bytes_append(out, text, strlen(text));
}

static void append_bytes(byte_vec *out, const struct datum *datum, bool quoted)
{
	static const char specials[] = "\n\t\r\"\\";
	static const char letters[] = "ntr\"\\";
	for (const char *at = datum->text; at < datum->text + datum->size; at++) {
		const char *special = quoted && *at ? strchr(specials, *at) : NULL;
		if (special)
			bytes_append(out, (char[]){'\\', letters[special - specials]}, 2);
		else
			append_text(out, *at ? (char[]){*at, 0} : "\\x00");
	}
}

char *datum_string(const struct datum *datum)
{
	byte_vec text = {0};
	append_bytes(&text, datum, false);
	bytes_string(&text, datum->cut ? ELLIPSIS : "");
	return (char *)text.items;
}

char *datum_describe(const struct datum *datum)
{
	byte_vec text = {0};
	if (datum->name)
		return must_strdup(datum->name);
	switch (datum->type) {
	case DATUM_SIGNED:
		return must_format("%" PRId64, (int64_t)datum->number);
	case DATUM_UNSIGNED:
		return must_format("%" PRIu64, datum->number);
	case DATUM_POINTER:
	case DATUM_HEX:
		return must_format("0x%" PRIx64, datum->number);
	case DATUM_BOOL:
		return must_strdup(datum->number ? "true" : "false");
	case DATUM_FLOAT:
		return must_strdup(label_real(datum->real).text);
	case DATUM_LENGTH:
		return must_format("[%" PRIu64 " items]", datum->number);
	case DATUM_STRING:
		if (!datum->text)
			return datum->number ? must_format("0x%" PRIx64 " (unreadable)", datum->number)
					     : must_strdup("NULL");
		append_text(&text, "\"");
		append_bytes(&text, datum, true);
		bytes_string(&text, datum->cut ? "\"" ELLIPSIS : "\"");
		return (char *)text.items;
	default:
		return must_strdup("?");
	}
}

void datum_json(struct json *json, const char *key, const struct datum *datum)
{
	AUTO_FREE char *text = datum->text ? datum_string(datum) : NULL;
	if (datum->name || datum->type == DATUM_STRING || datum->type == DATUM_UNKNOWN)
		json_string(json, key, datum->name ? datum->name : text);
	else if (datum->type == DATUM_SIGNED)
		json_signed(json, key, (int64_t)datum->number);
	else if (datum->type == DATUM_POINTER)
		json_address(json, key, datum->number);
	else if (datum->type == DATUM_BOOL)
		json_bool(json, key, datum->number);
	else if (datum->type == DATUM_FLOAT)
		json_real(json, key, datum->real);
	else
		json_number(json, key, datum->number);
}
