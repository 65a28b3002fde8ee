#include "features/values/decoding.h"

#include <stdio.h>

#include "features/values/format.h"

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
	struct trace_range range = parameter->enumeration ? trace->enumerations.items[parameter->enumeration - 1]
							  : (struct trace_range){0};
	for (uint32_t i = range.first; i < range.first + range.count; i++)
		if (extend(trace->enumerators.items[i].value, parameter) == number)
			return trace->enumerators.items[i].name;
	return NULL;
}

static struct value value_read(const struct trace *trace, struct captured captured,
			       const struct trace_parameter *parameter)
{
	struct value value = {.type = parameter->type};
	struct cursor *bytes = &captured.bytes;
	if (!parameter->type || parameter->word >= captured.word_count)
		return (struct value){.type = VALUE_UNKNOWN};
	for (uint64_t i = 0; i < captured.word_count && !bytes->failed; i++) {
		uint64_t word = (uint64_t)cursor_sleb(bytes);
		value.number = i == parameter->word ? extend(word, parameter) : value.number;
	}
	bool was_read = false;
	while (cursor_left(bytes) && !was_read) {
		uint8_t head = cursor_u8(bytes);
		uint8_t state = head & 3;
		size_t size = cursor_unsigned(bytes, READ_HEADER_SIZE - 1);
		const char *text = (const char *)cursor_take(bytes, size);
		if (!(was_read = head >> 2 == parameter->word))
			continue;
		if (state == READ_MISSING)
			cursor_fail(bytes);
		if (value.type == VALUE_STRING && state <= READ_CUT)
			value = (struct value){
				.type = VALUE_STRING,
				.number = value.number,
				.text = text,
				.size = size,
				.cut = state == READ_CUT,
			};
	}
	if (bytes->failed || (value.type == VALUE_STRING && !was_read))
		return (struct value){.type = VALUE_UNKNOWN};
	value.real = value.type == VALUE_FLOAT ? real_of(value.number, parameter->size) : 0;
	value.name = name_of(trace, parameter, value.number);
	return value;
}

struct value value_at(const struct trace *trace, struct captured captured, struct trace_range parameters, size_t number)
{
	return number < parameters.count
		       ? value_read(trace, captured, &trace->parameters.items[parameters.first + number])
		       : (struct value){.type = VALUE_UNKNOWN};
}
