#include "naming/namer.h"

#include "base/demangle.h"

// Rust's instances of a generic function differ only in their symbols' hashes, and count as one.
static uint64_t key_of_function(uint32_t module, const char *symbol, const char *file, uint32_t line)
{
	AUTO_FREE char *signature = demangle_signature(symbol);
	uint64_t key = hash_mix(hash_string(signature), hash_string(file ? basename(file) : ""));
	return hash_mix(hash_mix(key, file ? line : 0), module);
}

void namer_init(struct namer *namer, const struct trace *trace, struct trace_writer *writer)
{
	*namer = (struct namer){
		.trace = trace,
		.writer = writer,
		.text_count = (uint32_t)trace->texts.count,
		.position_count = (uint32_t)trace->positions.count,
	};
	VEC_EACH(function, &trace->functions) {
		if (trace_is_stand_in(trace, namer->function_count))
			break;
		if (function->flags & FUNCTION_IS_INLINED)
			map_put(&namer->function_by_key,
				key_of_function(function->module, function->symbols, function->file, function->line),
				namer->function_count);
		namer->function_count++;
	}
}

void namer_deinit(struct namer *namer)
{
	map_deinit(&namer->function_by_key);
	map_deinit(&namer->function_by_symbol);
	map_deinit(&namer->text_by_hash);
	map_deinit(&namer->position_by_key);
	VEC_FREE(&namer->functions);
}

static uint32_t obtain_text(struct namer *namer, const char *text)
{
	uint64_t hash = hash_string(text);
	if (map_get(&namer->text_by_hash, hash) == NO_INDEX) {
		map_put(&namer->text_by_hash, hash, namer->text_count++);
		trace_write_text(namer->writer, text);
	}
	return map_get(&namer->text_by_hash, hash);
}

static uint32_t add_inlined(struct namer *namer, const struct source_frame *frame)
{
	char *symbol = (char *)frame->symbol;
	trace_write_function(namer->writer, namer->module, 0, FUNCTION_IS_INLINED | FUNCTION_IS_UNTRACED,
			     &(string_vec){.items = &symbol, .count = 1});
	if (frame->first_file)
		trace_write_source(namer->writer, namer->function_count, frame->first_file, frame->first_line);
	return namer->function_count++;
}

static uint32_t obtain_inlined(struct namer *namer, const struct source_frame *frame)
{
	uint64_t quick_key =
		hash_mix(hash_string(frame->symbol), hash_string(frame->first_file ? frame->first_file : ""));
	quick_key = hash_mix(hash_mix(quick_key, frame->first_line), namer->module);
	uint32_t function = map_get(&namer->function_by_symbol, quick_key);
	if (function != NO_INDEX)
		return function;
	uint64_t key = key_of_function(namer->module, frame->symbol, frame->first_file, frame->first_line);
	function = map_get(&namer->function_by_key, key);
	if (function == NO_INDEX)
		function = add_inlined(namer, frame);
	map_put(&namer->function_by_key, key, function);
	map_put(&namer->function_by_symbol, quick_key, function);
	return function;
}

uint32_t namer_position(struct namer *namer, const struct source_frame *frames, size_t count)
{
	uint32_t number = NO_INDEX;
	while (count--) {
		const struct source_frame *frame = &frames[count];
		struct trace_position position = {
			.caller = number + 1,
			.function = frame->symbol ? obtain_inlined(namer, frame) : NO_INDEX,
			.file = frame->file ? obtain_text(namer, frame->file) : NO_INDEX,
			.line = frame->line,
		};
		uint64_t key = hash_mix(hash_mix(0, (uint64_t)position.caller << 32 | position.function),
					(uint64_t)position.file << 32 | position.line);
		number = map_get(&namer->position_by_key, key);
		if (number != NO_INDEX)
			continue;
		number = namer->position_count++;
		map_put(&namer->position_by_key, key, number);
		trace_write_position(namer->writer, &position);
	}
	return number;
}

uint32_t namer_function_at(const struct namer *namer, uint64_t address)
{
	const struct trace_function *functions = namer->trace->functions.items;
	size_t low = 0;
	for (size_t high = namer->functions.count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (functions[namer->functions.items[middle]].address < address)
			low = middle + 1;
		else
			high = middle;
	}
	bool is_there = low < namer->functions.count && functions[namer->functions.items[low]].address == address;
	return is_there ? namer->functions.items[low] : NO_INDEX;
}
