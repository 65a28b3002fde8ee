#include "present/escape.h"

// 0 for a byte with which no character starts.
static size_t length_from(uint8_t first)
{
	if (first < 0x80)
		return 1;
	if (first < 0xc0 || first >= 0xf8)
		return 0;
	if (first < 0xe0)
		return 2;
	return first < 0xf0 ? 3 : 4;
}

// The length of the character at `text`, or 0 if it is not valid UTF-8.
static size_t decode(const uint8_t *text, uint32_t *code)
{
	static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
	size_t length = length_from(text[0]);
	*code = length > 1 ? text[0] & (0x7fU >> length) : text[0];
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (text[i] & 0x3f);
	}
	bool is_overlong = *code < smallest[length];
	bool is_surrogate = *code >= 0xd800 && *code < 0xe000;
	return is_overlong || is_surrogate || *code > 0x10ffff ? 0 : length;
}

// Besides the usual controls: line separators, and what reorders text on the screen.
static bool is_control(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

char *escape_text(const char *text, const char *also)
{
	byte_vec escaped = {0};
	for (const uint8_t *at = (const uint8_t *)text; *at;) {
		uint32_t code;
		size_t length = decode(at, &code);
		if (length && !is_control(code) && (length > 1 || !strchr(also, *at))) {
			bytes_append(&escaped, at, length);
			at += length;
		} else {
			char hex[5];
			bytes_append(&escaped, hex, (size_t)snprintf(hex, sizeof(hex), "\\x%02x", *at++));
		}
	}
	VEC_PUSH(&escaped, 0);
	return (char *)escaped.items;
}

void escape_print(FILE *out, const char *text)
{
	AUTO_FREE char *escaped = escape_text(text, "");
	fputs(escaped, out);
}

void escape_print_json(FILE *out, const char *text)
{
	putc_unlocked('"', out);
	for (const uint8_t *at = (const uint8_t *)text; *at;) {
		uint32_t code;
		size_t length = decode(at, &code);
		if (!length || is_control(code))
			fprintf(out, "\\u%04x", length ? code : 0xfffd);
		else if (code == '"' || code == '\\')
			fprintf(out, "\\%c", *at);
		else
			for (size_t i = 0; i < length; i++)
				putc_unlocked(at[i], out);
		at += MAX(length, 1);
	}
	putc_unlocked('"', out);
}

void escape_append_utf8(byte_vec *out, const char *text)
{
	static const char replacement[] = "\ufffd";
	for (const uint8_t *at = (const uint8_t *)text; *at;) {
		size_t length = decode(at, &(uint32_t){0});
		bytes_append(out, length ? (const void *)at : replacement, length ? length : strlen(replacement));
		at += MAX(length, 1);
	}
}

void escape_print_csv(FILE *out, const char *text)
{
	AUTO_FREE char *escaped = escape_text(text, "");
	bool quoted = strpbrk(escaped, ",\";");
	fprintf(out, "%s%s", quoted ? "\"" : "", *escaped && strchr("=+-@", *escaped) ? "'" : "");
	for (const char *at = escaped; *at; at++) {
		if (*at == '"')
			putc_unlocked('"', out);
		putc_unlocked(*at, out);
	}
	fputs(quoted ? "\"" : "", out);
}

size_t text_width(const char *text)
{
	size_t width = 0;
	for (; *text; text++)
		width += (*text & 0xc0) != 0x80;
	return width;
}
