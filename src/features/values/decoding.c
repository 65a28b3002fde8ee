#include "features/values/decoding.h"

#include <stdio.h>

static uint64_t extend(uint64_t word, const struct trace_parameter *parameter)
{
	return extend_bytes(word, parameter->size, parameter->type == VALUE_SIGNED);
}

static double real_of(uint64_t bits, unsigned size)
{
	float narrow;
	double wide;
	memcpy(&narrow, &bits, sizeof(narrow));
	memcpy(&wide, &bits, sizeof(wide));
	if (size == sizeof(wide))
		return wide;
	// The double that its shortest digits mean, so that 0.1f reads as 0.1.
	char digits[32];
	for (int precision = 6; precision <= 9; precision++) {
		snprintf(digits, sizeof(digits), "%.*g", precision, narrow);
		if (strtof(digits, NULL) == narrow)
			return strtod(digits, NULL);
	}
	return narrow;
}

static const char *name_of(const struct trace *trace, const struct trace_parameter *parameter, uint64_t number)
{
	if (!parameter->enumeration)
		return NULL;
	const struct value_records *records = trace_values(trace);
	struct trace_range range = records->enumerations.items[parameter->enumeration - 1];
	for (uint32_t i = range.first; i < range.first + range.count; i++)
		if (extend(records->enumerators.items[i].value, parameter) == number)
			return records->enumerators.items[i].name;
	return NULL;
}

// What the agent found through a word.
struct read {
	enum read_state state;
	const char *bytes;
	size_t size;
};

// Returns false if there is none for that word.
static bool find_read(struct cursor *reads, unsigned word, struct read *found)
{
	while (cursor_left(reads)) {
		uint8_t head = cursor_u8(reads);
		found->state = head & 3;
		found->size = cursor_unsigned(reads, READ_HEADER_SIZE - 1);
		found->bytes = (const char *)cursor_take(reads, found->size);
		if (head >> 2 == word)
			return true;
	}
	return false;
}

struct datum value_decode(const struct trace *trace, struct payload payload, const struct trace_parameter *parameter)
{
	static const enum datum_type types[VALUE_TYPE_COUNT] = {
		[VALUE_SIGNED] = DATUM_SIGNED, [VALUE_UNSIGNED] = DATUM_UNSIGNED, [VALUE_POINTER] = DATUM_POINTER,
		[VALUE_BOOL] = DATUM_BOOL,     [VALUE_FLOAT] = DATUM_FLOAT,       [VALUE_STRING] = DATUM_STRING,
		[VALUE_LENGTH] = DATUM_LENGTH, [VALUE_HEX] = DATUM_HEX,
	};
	const struct datum unknown = {.type = DATUM_UNKNOWN};
	if (parameter->type == VALUE_UNKNOWN || parameter->word >= payload.word_count)
		return unknown;

	struct datum datum = {.type = types[parameter->type]};
	struct cursor *bytes = &payload.bytes;
	for (uint64_t i = 0; i < payload.word_count && !bytes->failed; i++) {
		uint64_t word = (uint64_t)cursor_sleb(bytes);
		if (i == parameter->word)
			datum.number = extend(word, parameter);
	}
	struct read read = {0};
	bool was_read = find_read(bytes, parameter->word, &read);
	if (bytes->failed || (was_read && read.state == READ_MISSING))
		return unknown;

	if (datum.type == DATUM_STRING && !was_read)
		return unknown;
	if (datum.type == DATUM_STRING && read.state != READ_FAILED) {
		datum.text = read.bytes;
		datum.size = read.size;
		datum.cut = read.state == READ_CUT;
	}
	if (datum.type == DATUM_FLOAT)
		datum.real = real_of(datum.number, parameter->size);
	datum.name = name_of(trace, parameter, datum.number);
	return datum;
}
