// Captured words and strings, written as the format describes them, are read back as the same values.
#include "sample_trace.h"

#include "features/values/records.h"
#include "present/fields.h"

enum {
	THREADS = 3,
	FUNCTIONS = 8,
	LONGEST_STRING = 300,
	EVENTS = 3000,
};

struct capture {
	uint32_t function;
	uint64_t words[MAX_RELATIVE_WORDS];
	// The last word may point to a string.
	enum read_state read;
	char string[LONGEST_STRING];
	size_t string_size;
	bool relative;
};

static size_t word_count(uint32_t function)
{
	return MAX_RELATIVE_WORDS - function;
}

static bool has_string(uint32_t function)
{
	return function % 4 == 3;
}

static struct trace_parameter parameter_of(uint32_t function, size_t word)
{
	struct trace_parameter parameter = {.name = "", .size = sizeof(uint64_t), .word = (uint8_t)word};
	if (has_string(function) && word + 1 == word_count(function)) {
		parameter.type = VALUE_STRING;
		return parameter;
	}
	parameter.type = (function + word) / 4 % 2 ? VALUE_SIGNED : VALUE_UNSIGNED;
	parameter.size = (uint8_t)(1 << word % 4);
	return parameter;
}

static struct capture choose_capture(struct random *random)
{
	struct capture capture = {.function = random_below(random, FUNCTIONS)};
	for (size_t i = 0; i < word_count(capture.function); i++) {
		uint64_t magnitude = random_magnitude(random, 64);
		capture.words[i] = random_below(random, 2) ? magnitude : ~magnitude;
	}
	if (!has_string(capture.function)) {
		capture.relative = random_below(random, 4);
		return capture;
	}
	capture.read = random_below(random, READ_MISSING + 1);
	capture.string_size = capture.read <= READ_CUT ? random_below(random, LONGEST_STRING + 1) : 0;
	for (size_t i = 0; i < capture.string_size; i++)
		capture.string[i] = (char)random_below(random, UINT8_MAX + 1);
	return capture;
}

// No event moves the stack pointer, so each function has one symbol, and one base.
static void encode_capture(struct encoder *encoder, const struct capture *capture, struct relative_base *base)
{
	size_t count = word_count(capture->function);
	AUTO_VEC byte_vec more = {0};
	for (size_t i = 0; i < count; i++) {
		uint64_t word = capture->words[i];
		bytes_sleb(&more, (int64_t)(capture->relative ? word - base->words[i] : word));
		if (capture->relative)
			base->words[i] = word;
	}
	if (has_string(capture->function)) {
		uint8_t head[READ_HEADER_SIZE] = {(uint8_t)((count - 1) << 2 | capture->read),
						  (uint8_t)capture->string_size, (uint8_t)(capture->string_size >> 8)};
		bytes_append(&more, head, sizeof(head));
		bytes_append(&more, capture->string, capture->string_size);
	}
	struct shape shape = {.kind = EVENT_ENTER_WITH, .detail = capture->function};
	uint64_t value = count + (capture->relative ? WORDS_ARE_RELATIVE : 0);
	encoder_add_event(encoder, shape, 1, value, cursor_over(more.items, more.count));
}

static struct trace *encode(uint64_t seed)
{
	struct encoder encoder;
	sample_begin(&encoder, THREADS, FUNCTIONS);
	for (uint32_t function = 0; function < FUNCTIONS; function++) {
		for (size_t word = 0; word < word_count(function); word++) {
			struct trace_parameter parameter = parameter_of(function, word);
			trace_write_parameter(encoder.writer, ROLE_ARGUMENT, function, &parameter);
		}
	}
	struct random captures = {seed};
	struct random layout = {~seed};
	struct relative_base bases[FUNCTIONS] = {0};
	for (size_t done = 0; done < EVENTS;) {
		if (!random_below(&layout, 30)) {
			encoder_flush(&encoder);
			memset(bases, 0, sizeof(bases));
		}
		encoder_begin_run(&encoder);
		for (uint32_t left = 1 + random_below(&layout, 20); left-- && done < EVENTS; done++) {
			struct capture capture = choose_capture(&captures);
			encode_capture(&encoder, &capture, &bases[capture.function]);
		}
		encoder_end_run(&encoder, random_below(&layout, THREADS), 0, 0);
	}
	return sample_finish(&encoder);
}

static void check_integer(struct datum value, uint64_t word, struct trace_parameter parameter)
{
	unsigned unused_bits = 64 - 8 * parameter.size;
	uint64_t raised = word << unused_bits;
	uint64_t expected = raised >> unused_bits;
	if (parameter.type == VALUE_SIGNED)
		expected = (uint64_t)((int64_t)raised >> unused_bits);
	assert_int_equal(value.type, parameter.type == VALUE_SIGNED ? DATUM_SIGNED : DATUM_UNSIGNED);
	assert_int_equal(value.number, expected);
}

static void check_string(struct datum value, uint64_t address, const struct capture *capture)
{
	assert_int_equal(value.type, capture->read == READ_MISSING ? DATUM_UNKNOWN : DATUM_STRING);
	if (capture->read != READ_MISSING)
		assert_int_equal(value.number, address);
	if (capture->read > READ_CUT) {
		assert_null(value.text);
		return;
	}
	assert_int_equal(value.cut, capture->read == READ_CUT);
	assert_int_equal(value.size, capture->string_size);
	assert_memory_equal(value.text, capture->string, capture->string_size);
}

static void check_event(const struct trace *trace, struct event event, const struct capture *capture)
{
	size_t count = word_count(capture->function);
	assert_int_equal(event.detail, capture->function);
	assert_int_equal(event.value, count);
	struct fields fields = fields_of(trace, PAYLOAD_OF_ENTRY, event.detail, NULL);
	fields.payload = (struct payload){.word_count = event.value, .bytes = event.more};
	assert_int_equal(fields.count, count);
	for (size_t word = 0; word < count; word++) {
		struct trace_parameter parameter = parameter_of(capture->function, word);
		struct datum value = fields_get(&fields, word).datum;
		if (parameter.type == VALUE_STRING)
			check_string(value, capture->words[word], capture);
		else
			check_integer(value, capture->words[word], parameter);
	}
	assert_int_equal(fields_get(&fields, count).datum.type, DATUM_UNKNOWN);
}

TEST(random_captures)
{
	for (uint64_t seed = 1; seed <= 10; seed++) {
		struct trace *trace = encode(seed);
		struct random captures = {seed};
		AUTO(event_chunk_deinit) struct event_chunk chunk = {0};
		size_t events = 0;
		for (size_t i = 0; i < trace->event_chunks.count; i++) {
			assert_true(event_chunk_load(&chunk, trace, i));
			VEC_EACH(run, &chunk.runs) {
				for (; run->next < run->end; events++) {
					struct capture capture = choose_capture(&captures);
					check_event(trace, event_run_next(&chunk, run), &capture);
				}
			}
		}
		assert_int_equal(events, EVENTS);
		trace_destroy(trace);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_captures),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
