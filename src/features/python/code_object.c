#include "features/python/code_object.h"

#include <iconv.h>

#include "base/cursor.h"
#include "features/python/remote_walk.h"

// These have been the same in every version.
enum {
	STRING_STATE = 32,
	STRING_KIND_SHIFT = 2,
	STRING_KIND_MASK = 7,
	STRING_IS_COMPACT = 32,
	STRING_IS_ASCII = 64,
	BYTES_CONTENT = 32,
	CODE_UNIT_SIZE = 2,
};

enum {
	CODE_HEAD_SIZE = 144,
	LONGEST_TEXT = 4096,
	LONGEST_TABLE = 4 << 20,
};

// The forms of a location in 3.11 and later.
enum {
	LOCATION_ONE_LINE = 10, // up to 12, for a line that is 0 to 2 further on
	LOCATION_NO_COLUMNS = 13,
	LOCATION_LONG = 14,
	LOCATION_NONE = 15,
	LOCATION_BEGINS = 128,
};

static uint64_t word_in(const uint8_t *bytes, unsigned offset)
{
	uint64_t word;
	memcpy(&word, bytes + offset, sizeof(word));
	return word;
}

// Each character has so many bytes. Returns NULL if they are no text.
static char *encode_text(char *characters, size_t length, unsigned width)
{
	iconv_t converter = iconv_open("UTF-8", width == 1 ? "ISO-8859-1" : width == 2 ? "UCS-2" : "WCHAR_T");
	if ((intptr_t)converter == -1)
		return NULL;
	size_t left = length * width, room = 4 * length;
	AUTO_FREE char *text = must_calloc(room + 1, 1);
	char *at = text;
	size_t result = iconv(converter, &characters, &left, &at, &room);
	iconv_close(converter);
	return result == (size_t)-1 ? NULL : must_strdup(text);
}

// In UTF-8; or NULL.
static char *read_string(const struct remote *remote, const struct python_layout *layout, uint64_t address)
{
	uint8_t head[STRING_STATE + 1];
	if (error_discard(remote_read(remote, address, head, sizeof(head))))
		return NULL;
	uint64_t length = word_in(head, PYTHON_OBJECT_LENGTH);
	uint8_t state = head[STRING_STATE];
	unsigned width = state >> STRING_KIND_SHIFT & STRING_KIND_MASK;
	if (!(state & STRING_IS_COMPACT) || length > LONGEST_TEXT || (width != 1 && width != 2 && width != 4))
		return NULL;
	AUTO_FREE char *characters = must_calloc(length + 1, width);
	uint64_t start = address + (state & STRING_IS_ASCII ? layout->ascii_text : layout->compact_text);
	if (error_discard(remote_read(remote, start, characters, length * width)))
		return NULL;
	if (!(state & STRING_IS_ASCII))
		return encode_text(characters, length, width);
	return strlen(characters) == length ? must_strdup(characters) : NULL;
}

static void add_line(line_start_vec *lines, uint32_t offset, uint32_t line)
{
	if (lines->count && VEC_LAST(lines).offset == offset)
		VEC_LAST(lines).line = line;
	else if (!lines->count || VEC_LAST(lines).line != line)
		VEC_PUSH(lines, (struct line_start){.offset = offset, .line = line});
}

// 3.9 has pairs of steps, to an instruction and to its line. 3.10 has each stretch's length and the step to its line.
static void decode_pairs(struct code_object *code, struct cursor table, bool has_lengths)
{
	uint32_t offset = 0, line = code->first_line;
	add_line(&code->lines, 0, line);
	while (cursor_left(&table) >= 2) {
		uint32_t distance = cursor_u8(&table);
		int change = (int)extend_bytes(cursor_u8(&table), 1, true);
		bool has_no_line = has_lengths && change == INT8_MIN;
		line += has_no_line ? 0 : (uint32_t)change;
		add_line(&code->lines, has_lengths ? offset : offset + distance, has_no_line ? 0 : line);
		offset += distance;
	}
}

// Six bits in each byte, and the sign in the lowest of all.
static uint32_t read_step(struct cursor *table)
{
	uint32_t value = 0;
	uint8_t byte = 64;
	for (unsigned shift = 0; shift < 32 && (byte & 64); shift += 6) {
		byte = cursor_u8(table);
		value |= (uint32_t)(byte & 63) << shift;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

static void decode_locations(struct code_object *code, struct cursor table)
{
	uint32_t offset = 0, line = code->first_line;
	while (cursor_left(&table)) {
		uint8_t first = cursor_u8(&table);
		// The rest is of columns.
		if (!(first & LOCATION_BEGINS))
			continue;
		unsigned form = first >> 3 & 15;
		if (form == LOCATION_NO_COLUMNS || form == LOCATION_LONG)
			line += read_step(&table);
		else if (form >= LOCATION_ONE_LINE && form != LOCATION_NONE)
			line += form - LOCATION_ONE_LINE;
		add_line(&code->lines, offset, form == LOCATION_NONE ? 0 : line);
		offset += CODE_UNIT_SIZE * ((first & 7U) + 1);
	}
}

static void read_lines(struct code_object *code, const struct remote *remote, const struct python_layout *layout,
		       uint64_t address)
{
	uint64_t size;
	if (error_discard(remote_read(remote, address + PYTHON_OBJECT_LENGTH, &size, sizeof(size))) ||
	    size > LONGEST_TABLE)
		return;
	AUTO_FREE uint8_t *table = must_calloc(size + 1, 1);
	if (error_discard(remote_read(remote, address + BYTES_CONTENT, table, size)))
		return;
	if (layout->minor <= 10)
		decode_pairs(code, cursor_over(table, size), layout->minor == 10);
	else
		decode_locations(code, cursor_over(table, size));
}

bool code_object_read(struct code_object *code, const struct remote *remote, const struct python_layout *layout,
		      uint64_t address, uint32_t hash)
{
	*code = (struct code_object){0};
	uint8_t head[CODE_HEAD_SIZE];
	if (python_hash_remote(layout, remote, address) != hash ||
	    error_discard(remote_read(remote, address, head, sizeof(head))))
		return false;
	code->name = read_string(remote, layout, word_in(head, layout->code_name));
	code->file = read_string(remote, layout, word_in(head, layout->code_file));
	code->first_line = (uint32_t)word_in(head, layout->code_first_line);
	read_lines(code, remote, layout, word_in(head, layout->code_lines));
	// Another may have taken its place meanwhile.
	return code->name && *code->name && code->file && python_hash_remote(layout, remote, address) == hash;
}

void code_object_deinit(struct code_object *code)
{
	free(code->name);
	free(code->file);
	VEC_FREE(&code->lines);
}

uint32_t line_at_offset(const line_start_vec *lines, uint32_t offset)
{
	// A frame that has not begun is just before its first instruction.
	offset = (int32_t)offset < 0 ? 0 : offset;
	size_t before = COUNT_UP_TO(lines->items, lines->count, offset, offset);
	return before ? lines->items[before - 1].line : 0;
}
