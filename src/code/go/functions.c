#include "code/go/functions.h"

#include "arch/machine.h"
#include "base/map.h"
#include "code/go/names.h"

// Offsets in runtime._func, after the entry's address.
enum {
	RECORD_NAME = 0,
	RECORD_ARGUMENTS_SIZE = 4,
	RECORD_RECOVERY = 8,
	RECORD_FRAME_SIZES = 12,
	RECORD_FILES = 16,
	RECORD_LINES = 20,
	RECORD_VALUE_COUNT = 24,
	RECORD_UNIT = 28,
};

enum {
	VALUES_INLINED = 2,
	DATA_INLINED = 3,
	DATA_WRAPPED = 7,
	MOST_INLINED = 250,
};

// Offsets in runtime.inlinedCall.
struct inlined_form {
	unsigned size, name, caller, start_line;
};

static const struct inlined_form INLINED_1_16 = {.size = 20, .name = 12, .caller = 16};
static const struct inlined_form INLINED_1_20 = {.size = 16, .name = 4, .caller = 8, .start_line = 12};

struct inlined_call {
	const char *name;
	uint32_t caller;     // the offset of an instruction that has the call's position
	uint32_t start_line; // or 0
	uint32_t index;
};

static struct cursor skip(struct cursor bytes, uint64_t count)
{
	cursor_take(&bytes, count);
	return bytes;
}

static uint32_t word_in(struct cursor bytes, uint64_t offset)
{
	bytes = skip(bytes, offset);
	return cursor_u32(&bytes);
}

static const char *string_in(struct cursor bytes, uint64_t offset)
{
	bytes = skip(bytes, offset);
	return cursor_string(&bytes);
}

static uint32_t field_of(const struct go_module *go, uint32_t record, unsigned field)
{
	return word_in(go->records, (uint64_t)record + go->entry_size + field);
}

// The record's last word holds the function's kind, and ends with the number of its data.
static uint32_t last_word_of(const struct go_module *go, uint32_t record)
{
	return word_in(go->records, (uint64_t)record + go->record_size - 4);
}

// A table of values is a list of changes, each with the number of bytes for which it holds.
struct steps {
	struct cursor changes;
	uint32_t value;
	uint64_t end; // the offset at which the value stops holding
};

static struct steps steps_of(const struct go_module *go, uint32_t table)
{
	return (struct steps){.changes = table ? skip(go->values, table) : (struct cursor){0}, .value = UINT32_MAX};
}

static bool step(struct steps *steps)
{
	uint32_t change = (uint32_t)cursor_uleb(&steps->changes);
	uint64_t length = change || !steps->end ? cursor_uleb(&steps->changes) : 0;
	if (!length || length > MAX_CODE_SPAN - steps->end)
		return false;
	steps->value += change >> 1 ^ -(change & 1);
	steps->end += length;
	return true;
}

// Returns the value at `offset`, or -1 past the end. `*end` is where it stops holding.
static int32_t value_at(const struct go_module *go, uint32_t record, unsigned field, uint64_t offset, uint64_t *end)
{
	struct steps steps = steps_of(go, field_of(go, record, field));
	while (offset >= steps.end && step(&steps))
		continue;
	*end = steps.end;
	return offset < steps.end ? (int32_t)steps.value : -1;
}

// Returns the record.
static uint32_t table_entry(const struct binary *binary, uint32_t index, uint64_t *address)
{
	const struct go_module *go = go_module(binary);
	uint64_t place = go->table + 2 * (uint64_t)go->entry_size * index;
	struct cursor entry = binary_at(binary, place);
	*address = go->entry_size == 8 ? binary_pointer_at(binary, place) : go->text + word_in(entry, 0);
	return word_in(entry, go->entry_size);
}

uint64_t go_table_address(const struct binary *binary, uint32_t index)
{
	uint64_t address;
	table_entry(binary, index, &address);
	return address;
}

// The table also lists labels, and code that the linker took from C objects.
static bool is_go_code(const struct binary *binary, uint32_t record, uint64_t address)
{
	return record && field_of(go_module(binary), record, RECORD_FRAME_SIZES) && binary_code_range(binary, address);
}

void go_add_symbols(struct binary *binary)
{
	struct go_module *go = go_module(binary);
	uint32_t counts[UINT8_MAX + 1] = {0};
	for (uint32_t i = 0; i < go->function_count; i++) {
		uint64_t address;
		uint32_t record = table_entry(binary, i, &address);
		const char *name = string_in(go->names, field_of(go, record, RECORD_NAME));
		if (!strcmp(name, "go:textfipsstart"))
			go->fips_start = address;
		else if (!strcmp(name, "go:textfipsend"))
			go->fips_end = address;
		go->has_main |= !strcmp(name, GO_MAIN_START);
		if (!is_go_code(binary, record, address) || !*name)
			continue;
		VEC_PUSH(&binary->symbols,
			 (struct symbol){
				 .address = address, .name = name, .kind = SYMBOL_FUNCTION, .from_language = true});
		// The kinds are renumbered in most releases. All but the wrappers' belong to a function or two.
		uint8_t id = (uint8_t)last_word_of(go, record);
		if (id && ++counts[id] > counts[go->wrapper_id])
			go->wrapper_id = id;
	}
}

// Since arguments went into registers, a call between assembly and compiled code passes through an adapter, which
// has the name of the function that it leads to.
static void find_adapters(struct binary *binary)
{
	AUTO(map_deinit) struct map by_name = {0};
	map_reserve(&by_name, 2 * binary->functions.count);
	for (uint32_t i = 0; i < binary->functions.count; i++) {
		struct function *function = &binary->functions.items[i];
		if (!function->language_record)
			continue;
		struct go_function own = go_function_of(binary, function);
		uint64_t hash = hash_string(own.name);
		uint32_t earlier = map_get(&by_name, hash);
		map_put(&by_name, hash, i);
		// Instances of a generic function may share a name too.
		if (earlier == NO_INDEX || strchr(own.name, '['))
			continue;
		struct function *other = &binary->functions.items[earlier];
		uint32_t line;
		const char *file = go_source(binary, function, &line);
		struct function *adapter = file && !strcmp(file, "<autogenerated>") ? function : other;
		adapter->adapter = go_function_of(binary, adapter).wrapper;
		go_module(binary)->has_adapters |= adapter->adapter;
	}
}

void go_describe_functions(struct binary *binary)
{
	for (uint32_t i = 0; i < go_module(binary)->function_count; i++) {
		uint64_t address, size;
		uint32_t record = table_entry(binary, i, &address);
		uint32_t index = binary_function_at(binary, address);
		struct function *function = index == NO_INDEX ? NULL : &binary->functions.items[index];
		if (!is_go_code(binary, record, address) || !function || function->address != address ||
		    function->language_record)
			continue;
		value_at(go_module(binary), record, RECORD_FRAME_SIZES, function->reach, &size);
		function->size = (uint32_t)MIN(size, function->reach);
		function->language_record = record;
		function->fragment = function->in_blob = false;
	}
	find_adapters(binary);
}

// A record is followed by its tables of values, and then by its data.
static uint32_t trailing_word(const struct go_module *go, uint32_t record, uint64_t index)
{
	return word_in(go->records, record + go->record_size + 4 * index);
}

// Until Go 1.18, data were whole addresses.
static struct cursor data_of(const struct binary *binary, uint32_t record, unsigned index)
{
	const struct go_module *go = go_module(binary);
	uint64_t tables = field_of(go, record, RECORD_VALUE_COUNT);
	if (last_word_of(go, record) >> 24 <= index)
		return (struct cursor){0};
	if (go->entry_size == 8) {
		uint64_t first = align_up(go->records_address + record + go->record_size + 4 * tables, 8);
		uint64_t address = binary_pointer_at(binary, first + 8 * index);
		return address ? binary_at(binary, address) : (struct cursor){0};
	}
	uint32_t offset = trailing_word(go, record, tables + index);
	return go->function_data && offset != UINT32_MAX ? binary_at(binary, go->function_data + offset)
							 : (struct cursor){0};
}

static uint64_t find_wrapped(const struct binary *binary, uint32_t record)
{
	struct cursor data = data_of(binary, record, DATA_WRAPPED);
	return cursor_left(&data) && go_module(binary)->entry_size == 4 ? go_module(binary)->text + cursor_u32(&data)
									: 0;
}

static struct steps inlining_of(const struct go_module *go, uint32_t record)
{
	bool has_table = field_of(go, record, RECORD_VALUE_COUNT) > VALUES_INLINED;
	return steps_of(go, has_table ? trailing_word(go, record, VALUES_INLINED) : 0);
}

static struct inlined_call inlined_call_in(const struct go_module *go, struct cursor calls, uint32_t index)
{
	const struct inlined_form *form = go->has_start_lines ? &INLINED_1_20 : &INLINED_1_16;
	struct cursor call = skip(calls, (uint64_t)index * form->size);
	return (struct inlined_call){
		.name = string_in(go->names, word_in(call, form->name)),
		.caller = word_in(call, form->caller),
		.start_line = form->start_line ? word_in(call, form->start_line) : 0,
		.index = index,
	};
}

void go_inlined_names(const struct binary *binary, const struct function *function, name_vec *names)
{
	struct cursor calls = data_of(binary, function->language_record, DATA_INLINED);
	for (struct steps steps = inlining_of(go_module(binary), function->language_record);
	     steps.end < function->size && step(&steps);)
		if (steps.value != UINT32_MAX)
			VEC_PUSH(names, inlined_call_in(go_module(binary), calls, steps.value).name);
}

// Its name is NULL if none is inlined there.
static struct inlined_call find_inlined(const struct binary *binary, const struct function *function, uint32_t offset)
{
	struct cursor calls = data_of(binary, function->language_record, DATA_INLINED);
	struct steps steps = inlining_of(go_module(binary), function->language_record);
	while (offset >= steps.end)
		if (!step(&steps))
			return (struct inlined_call){0};
	if (steps.value == UINT32_MAX || !cursor_left(&calls))
		return (struct inlined_call){0};
	return inlined_call_in(go_module(binary), calls, steps.value);
}

const char *go_inlined_at(const struct binary *binary, const struct function *function, uint32_t *offset)
{
	struct inlined_call call = find_inlined(binary, function, *offset);
	if (call.name)
		*offset = call.caller;
	return call.name;
}

struct go_function go_function_of(const struct binary *binary, const struct function *function)
{
	const struct go_module *go = go_module(binary);
	uint32_t record = function->language_record;
	bool wrapper = go->wrapper_id && (uint8_t)last_word_of(go, record) == go->wrapper_id;
	return (struct go_function){
		.name = string_in(go->names, field_of(go, record, RECORD_NAME)),
		.recovery = field_of(go, record, RECORD_RECOVERY),
		.wrapper = wrapper,
		.wrapped = wrapper ? find_wrapped(binary, record) : 0,
		.arguments_size = field_of(go, record, RECORD_ARGUMENTS_SIZE),
	};
}

int go_frame_size(const struct binary *binary, const struct function *function, uint64_t address)
{
	uint64_t end;
	return value_at(go_module(binary), function->language_record, RECORD_FRAME_SIZES, address - function->address,
			&end);
}

// Below such a function's frame lies another stack, or nothing.
static bool is_outermost(const char *name)
{
	static const char *const names[] = {"runtime.goexit",      "runtime.mstart",      "runtime.mcall",
					    "runtime.morestack",   "runtime.systemstack", "runtime.asmcgocall",
					    "runtime.cgocallback", "runtime.rt0_go",      "runtime.clone"};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (!strcmp(name, names[i]))
			return true;
	return false;
}

void go_frame_rows(const struct binary *binary, const struct function *function, unwind_row_vec *rows)
{
	const struct go_module *go = go_module(binary);
	uint32_t start = (uint32_t)(function->address - binary->code_start);
	uint32_t size = is_outermost(go_function_of(binary, function).name) ? 0 : function->size;
	struct steps steps = steps_of(go, field_of(go, function->language_record, RECORD_FRAME_SIZES));
	uint32_t at = 0;
	while (at < size && step(&steps) && steps.value < UNWIND_MAX_OFFSET - MACHINE_CALL_FRAME_SIZE) {
		uint32_t frame_size = steps.value + MACHINE_CALL_FRAME_SIZE;
		VEC_PUSH(rows, (struct unwind_row){.start = start + at,
						   .kind = UNWIND_SP,
						   .offset = frame_size & UNWIND_MAX_OFFSET});
		at = (uint32_t)steps.end;
	}
	VEC_PUSH(rows, (struct unwind_row){.start = start + MIN(at, size), .kind = UNWIND_END});
}

static const char *position_at(const struct go_module *go, uint32_t record, uint32_t offset, uint32_t *line)
{
	uint64_t end;
	int32_t file = value_at(go, record, RECORD_FILES, offset, &end);
	*line = (uint32_t)MAX(value_at(go, record, RECORD_LINES, offset, &end), 0);
	uint64_t unit = field_of(go, record, RECORD_UNIT);
	const char *name = file < 0 ? "" : string_in(go->files, word_in(go->units, 4 * (unit + (uint32_t)file)));
	return *name ? name : NULL;
}

const char *go_source(const struct binary *binary, const struct function *function, uint32_t *line)
{
	return position_at(go_module(binary), function->language_record, 0, line);
}

void go_source_frames(const struct binary *binary, const struct function *function, uint64_t address,
		      source_frame_vec *frames)
{
	uint32_t offset = (uint32_t)(address - function->address);
	for (unsigned depth = 0;; depth++) {
		struct inlined_call call = find_inlined(binary, function, offset);
		struct source_frame frame = {.symbol = depth < MOST_INLINED ? call.name : NULL, .copy = call.index};
		frame.file = position_at(go_module(binary), function->language_record, offset, &frame.line);
		frame.first_file = frame.file;
		frame.first_line = call.start_line;
		VEC_PUSH(frames, frame);
		if (!frame.symbol)
			return;
		offset = call.caller;
	}
}
