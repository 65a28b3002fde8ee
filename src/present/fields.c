#include "present/fields.h"

#include <string.h>

#include "present/escape.h"

struct fields fields_of(const struct trace *trace, enum payload_role role, uint32_t number,
			const struct call_payloads *payloads)
{
	struct fields fields = {
		.trace = trace,
		.origin = {role, number},
		.payload = role == PAYLOAD_OF_EXIT ? call_exit_payload(payloads) : call_entry_payload(payloads),
	};
	FEATURES_WITH(i, present, count_fields) {
		fields.reader = FEATURES[i]->present;
		fields.count = fields.reader->count_fields(trace, fields.origin);
		if (fields.count)
			break;
	}
	return fields;
}

struct field fields_get(const struct fields *fields, size_t index)
{
	if (index >= fields->count)
		return (struct field){.name = "", .datum = {.type = DATUM_UNKNOWN}};
	return fields->reader->read_field(fields->trace, fields->origin, fields->payload, index);
}

static void append_text(byte_vec *out, const char *text)
{
	bytes_append(out, text, strlen(text));
}

char *fields_describe(const struct fields *fields)
{
	AUTO_VEC byte_vec line = {0};
	for (size_t i = 0; i < fields->count; i++) {
		struct field field = fields_get(fields, i);
		AUTO_FREE char *text = datum_describe(&field.datum);
		append_text(&line, i ? ", " : "");
		append_text(&line, field.name);
		append_text(&line, *field.name ? "=" : "");
		append_text(&line, text);
	}
	VEC_PUSH(&line, 0);
	return escape_text((char *)line.items, "");
}

void fields_json(struct json *json, const char *key, const struct fields *fields)
{
	if (!fields->count) {
		json_string(json, key, NULL);
		return;
	}
	json_open(json, key, '[');
	for (size_t i = 0; i < fields->count; i++) {
		struct field field = fields_get(fields, i);
		datum_json(json, NULL, &field.datum);
	}
	json_close(json, ']');
}
