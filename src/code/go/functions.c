// Go's table of functions, which its runtime needs for stack traces and collection.
#include "code/go/module.h"

#include <stdio.h>

#include "arch/machine.h"
#include "base/map.h"
#include "code/go/names.h"
#include "code/unwind_table.h"

enum table_magic {
	MAGIC_1_20 = -15,
	MAGIC_1_18 = -16,
	MAGIC_1_16 = -6,
};

// Words of runtime.moduledata.
enum {
	MODULE_NAMES = 1,
	MODULE_UNITS = 4,
	MODULE_FILES = 7,
	MODULE_VALUES = 10,
	MODULE_RECORDS = 13,
	MODULE_TABLE = 16,
	MODULE_FIRST_PC = 20,
	MODULE_LAST_PC = 21,
	MODULE_TEXT = 22,
	// The word for the types moves between releases, so it is searched for.
	MODULE_TYPES_FIRST = 35,
	MODULE_TYPES_LAST = 48,
};

// Words from that one.
enum {
	TYPES_TO_FURTHEST_END = 3,
	TYPES_TO_DATA_1_18 = 3,
	TYPES_TO_DATA_1_27 = 6,
};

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
	RECORD_SIZE_1_16 = 36,
	RECORD_SIZE_1_20 = 40,
};

enum {
	VALUES_INLINED = 2,
	DATA_INLINED = 3,
	DATA_WRAPPED = 7,
	INLINED_NAME = 4,
	INLINED_CALLER = 8,
	INLINED_CALL_SIZE = 16,
	BUILD_INFO_INLINE = 2,
	BUILD_INFO_HEADER_SIZE = 32
};

static const char BUILD_INFO_MAGIC[] = "\xff Go buildinf:";

static uint64_t find_build_info(const struct binary *binary)
{
	uint64_t address = 0;
	if (binary->has_sections)
		return elf_section_named(binary->elf, ".go.buildinfo", &address).failed ? 0 : address;
	VEC_EACH(segment, &binary->segments) {
		const uint8_t *bytes = binary->bytes + segment->file_offset;
		const uint8_t *found = segment->writable ? memmem(bytes, segment->file_size, BUILD_INFO_MAGIC,
								  strlen(BUILD_INFO_MAGIC))
							 : NULL;
		if (found)
			return segment->address + (uint64_t)(found - bytes);
	}
	return 0;
}

static void read_version(const struct binary *binary, uint64_t build_info, struct go_module *go)
{
	struct cursor header = binary_at(binary, build_info), text;
	cursor_take(&header, strlen(BUILD_INFO_MAGIC) + 1);
	if (cursor_u8(&header) & BUILD_INFO_INLINE) {
		text = binary_at(binary, build_info + BUILD_INFO_HEADER_SIZE);
		text = cursor_slice(&text, cursor_uleb(&text));
	} else {
		text = binary_slice_at(binary, binary_pointer_at(binary, build_info + 16), 1);
	}
	if (cursor_left(&text))
		snprintf(go->version, sizeof(go->version), "%.*s",
			 (int)MIN(cursor_left(&text), sizeof(go->version) - 1), (const char *)text.at);
	const char *number = strstr(go->version, "go1.");
	go->release = number ? (unsigned)MIN(strtoul(number + strlen("go1."), NULL, 10), UINT16_MAX) : 0;
}

// The module's description begins with a pointer to the table's header, and another to the names that it lists.
static int32_t magic_of_module(const struct binary *binary, uint64_t module)
{
	enum {
		STEP_AND_POINTER_SIZES = MACHINE_INSTRUCTION_ALIGNMENT << 16 | sizeof(uint64_t) << 24
	};
	uint64_t address = binary_pointer_at(binary, module);
	struct cursor header = binary_at(binary, address);
	int32_t magic = (int32_t)cursor_u32(&header);
	if ((magic != MAGIC_1_16 && magic != MAGIC_1_18 && magic != MAGIC_1_20) ||
	    cursor_u32(&header) != STEP_AND_POINTER_SIZES)
		return 0;
	cursor_take(&header, magic == MAGIC_1_16 ? 16 : 24);
	return binary_pointer_at(binary, module + 8 * MODULE_NAMES) == address + cursor_u64(&header) ? magic : 0;
}

static void find_types(const struct binary *binary, uint64_t module, struct go_module *go)
{
	for (uint64_t word = MODULE_TYPES_FIRST; word <= MODULE_TYPES_LAST; word++) {
		uint64_t place = module + 8 * word;
		uint64_t start = binary_pointer_at(binary, place);
		// A length may come between the start and the end.
		uint64_t end = 0;
		for (uint64_t later = 1; later <= TYPES_TO_FURTHEST_END && end <= start; later++)
			end = binary_pointer_at(binary, place + 8 * later);
		if (end <= start || !go_types_lie_at(binary, start, end))
			continue;
		go->types = start;
		go->types_end = end;
		// Nothing would show this word to be wrong, so it is not read in a newer release.
		uint64_t to_data = go->release >= 27 ? TYPES_TO_DATA_1_27 : TYPES_TO_DATA_1_18;
		bool has_offsets = go->entry_size == 4;
		if (has_offsets && go->release <= NEWEST_GO)
			go->function_data = binary_pointer_at(binary, place + 8 * to_data);
		return;
	}
}

static uint32_t table_entry(const struct binary *binary, uint32_t index, uint64_t *address);

// The runtime makes the same check when it starts. It fails if a release has moved any of the words involved.
static bool table_spans_module(const struct binary *binary, uint64_t module)
{
	uint64_t first, last;
	table_entry(binary, 0, &first);
	table_entry(binary, binary->go->function_count, &last);
	return first == binary_pointer_at(binary, module + 8 * MODULE_FIRST_PC) &&
	       last == binary_pointer_at(binary, module + 8 * MODULE_LAST_PC);
}

static void read_module(const struct binary *binary, uint64_t module, int32_t magic, struct go_module *go)
{
	go->entry_size = magic == MAGIC_1_16 ? 8 : 4;
	go->record_size = go->entry_size + (magic == MAGIC_1_20 ? RECORD_SIZE_1_20 : RECORD_SIZE_1_16);
	go->names = binary_slice_at(binary, module + 8 * MODULE_NAMES, 1);
	go->units = binary_slice_at(binary, module + 8 * MODULE_UNITS, 4);
	go->files = binary_slice_at(binary, module + 8 * MODULE_FILES, 1);
	go->values = binary_slice_at(binary, module + 8 * MODULE_VALUES, 1);
	go->records = binary_slice_at(binary, module + 8 * MODULE_RECORDS, 1);
	go->table = binary_pointer_at(binary, module + 8 * MODULE_TABLE);
	struct cursor table = binary_slice_at(binary, module + 8 * MODULE_TABLE, 2 * (size_t)go->entry_size);
	// The last entry only ends the one before.
	go->function_count = (uint32_t)(MAX(cursor_left(&table) / 2 / go->entry_size, 1) - 1);
	go->text = binary_pointer_at(binary, module + 8 * MODULE_TEXT);
	find_types(binary, module, go);
}

static bool find_module(const struct binary *binary, struct go_module *go)
{
	VEC_EACH(segment, &binary->segments) {
		for (uint64_t at = align_up(segment->address, 8);
		     segment->writable && at < segment->address + segment->file_size; at += 8) {
			int32_t magic = magic_of_module(binary, at);
			if (magic) {
				read_module(binary, at, magic, go);
				return go->function_count > 0 && table_spans_module(binary, at);
			}
		}
	}
	return false;
}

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
	return (struct steps){table ? skip(go->values, table) : (struct cursor){0}, UINT32_MAX};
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
	const struct go_module *go = binary->go;
	uint64_t place = go->table + 2 * (uint64_t)go->entry_size * index;
	struct cursor entry = binary_at(binary, place);
	*address = go->entry_size == 8 ? binary_pointer_at(binary, place) : go->text + word_in(entry, 0);
	return word_in(entry, go->entry_size);
}

// The table also lists markers, and code that the linker took from C objects.
static bool is_go_code(const struct binary *binary, uint32_t record, uint64_t address)
{
	return record && field_of(binary->go, record, RECORD_FRAME_SIZES) && binary_code_range(binary, address);
}

static void add_symbols(struct binary *binary)
{
	struct go_module *go = binary->go;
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
		VEC_PUSH(&binary->symbols, (struct symbol){address, name, 0, SYMBOL_FUNCTION, .from_go = true});
		// The kinds are renumbered in most releases. All but the wrappers' belong to a function or two.
		uint8_t id = (uint8_t)last_word_of(go, record);
		if (id && ++counts[id] > counts[go->wrapper_id])
			go->wrapper_id = id;
	}
}

void go_load(struct binary *binary)
{
	uint64_t build_info = find_build_info(binary), unused;
	// An older plugin has neither section.
	if (!build_info && elf_section_named(binary->elf, ".gopclntab", &unused).failed &&
	    !binary_dynamic_symbol(binary, "runtime.lastmoduledatap"))
		return;
	struct go_module *go = binary->go = NEW(struct go_module);
	binary_load_pointers(binary);
	read_version(binary, build_info, go);
	go->build_info = build_info;
	if (!find_module(binary, go)) {
		go->function_count = 0;
		go->problem = "its table of functions has a format that weft does not know";
		return;
	}
	add_symbols(binary);
	go_types_load(binary, go);
}

// Since arguments went into registers, a call between assembly and compiled code passes through an adapter, which
// has the name of the function that it leads to.
static void mark_adapters(struct binary *binary)
{
	AUTO(map_deinit) struct map by_name = {0};
	for (uint32_t i = 0; i < binary->functions.count; i++) {
		struct function *function = &binary->functions.items[i];
		if (!function->go_record)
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
		binary->go->has_adapters |= adapter->adapter;
	}
}

void go_mark_functions(struct binary *binary)
{
	for (uint32_t i = 0; binary->go && i < binary->go->function_count; i++) {
		uint64_t address, size;
		uint32_t record = table_entry(binary, i, &address), index = binary_function_at(binary, address);
		struct function *function = index == NO_INDEX ? NULL : &binary->functions.items[index];
		if (!is_go_code(binary, record, address) || !function || function->address != address ||
		    function->go_record)
			continue;
		value_at(binary->go, record, RECORD_FRAME_SIZES, function->reach, &size);
		function->size = (uint32_t)MIN(size, function->reach);
		function->go_record = record;
		function->fragment = function->in_blob = false;
	}
	if (binary->go)
		mark_adapters(binary);
}

void go_adopt_release(struct go_module *plugin, const struct go_module *host)
{
	if (plugin->release || plugin->has_main || plugin->record_size != host->record_size ||
	    memcmp(&plugin->layout, &host->layout, sizeof(host->layout)) != 0)
		return;
	plugin->release = host->release;
	memcpy(plugin->version, host->version, sizeof(host->version));
}

bool go_was_built_with(const struct binary *binary, const char *setting)
{
	struct cursor info = binary_at(binary, binary->go->build_info ? binary->go->build_info + BUILD_INFO_HEADER_SIZE
								      : UINT64_MAX);
	cursor_take(&info, cursor_uleb(&info));
	struct cursor settings = cursor_slice(&info, cursor_uleb(&info));
	return cursor_left(&settings) && memmem(settings.at, cursor_left(&settings), setting, strlen(setting));
}

void go_module_destroy(struct go_module *go)
{
	if (go)
		strings_deinit(&go->wait_reasons);
	free(go);
}

// A record is followed by its tables of values, and then by its data.
static uint32_t trailing_word(const struct go_module *go, uint32_t record, uint64_t index)
{
	return word_in(go->records, record + go->record_size + 4 * index);
}

static struct cursor data_of(const struct binary *binary, uint32_t record, unsigned index)
{
	const struct go_module *go = binary->go;
	uint32_t offset = trailing_word(go, record, (uint64_t)field_of(go, record, RECORD_VALUE_COUNT) + index);
	if (!go->function_data || last_word_of(go, record) >> 24 <= index || offset == UINT32_MAX)
		return (struct cursor){0};
	return binary_at(binary, go->function_data + offset);
}

static uint64_t find_wrapped(const struct binary *binary, uint32_t record)
{
	struct cursor data = data_of(binary, record, DATA_WRAPPED);
	return cursor_left(&data) ? binary->go->text + cursor_u32(&data) : 0;
}

static struct steps inlining_of(const struct go_module *go, uint32_t record)
{
	return steps_of(go, field_of(go, record, RECORD_VALUE_COUNT) > VALUES_INLINED
				    ? trailing_word(go, record, VALUES_INLINED)
				    : 0);
}

static const char *inlined_name(const struct go_module *go, struct cursor calls, uint32_t index)
{
	return string_in(go->names, word_in(calls, (uint64_t)index * INLINED_CALL_SIZE + INLINED_NAME));
}

void go_inlined_names(const struct binary *binary, const struct function *function, name_vec *names)
{
	struct cursor calls = data_of(binary, function->go_record, DATA_INLINED);
	for (struct steps steps = inlining_of(binary->go, function->go_record);
	     steps.end < function->size && step(&steps);)
		if (steps.value != UINT32_MAX)
			VEC_PUSH(names, inlined_name(binary->go, calls, steps.value));
}

const char *go_inlined_at(const struct binary *binary, const struct function *function, uint32_t *offset)
{
	struct cursor calls = data_of(binary, function->go_record, DATA_INLINED);
	struct steps steps = inlining_of(binary->go, function->go_record);
	while (*offset >= steps.end)
		if (!step(&steps))
			return NULL;
	if (steps.value == UINT32_MAX)
		return NULL;
	*offset = word_in(calls, (uint64_t)steps.value * INLINED_CALL_SIZE + INLINED_CALLER);
	return inlined_name(binary->go, calls, steps.value);
}

struct go_function go_function_of(const struct binary *binary, const struct function *function)
{
	const struct go_module *go = binary->go;
	uint32_t record = function->go_record;
	bool wrapper = go->wrapper_id && (uint8_t)last_word_of(go, record) == go->wrapper_id;
	return (struct go_function){
		string_in(go->names, field_of(go, record, RECORD_NAME)), field_of(go, record, RECORD_RECOVERY), wrapper,
		wrapper ? find_wrapped(binary, record) : 0, field_of(go, record, RECORD_ARGUMENTS_SIZE)};
}

int go_frame_size(const struct binary *binary, const struct function *function, uint64_t address)
{
	uint64_t end;
	return value_at(binary->go, function->go_record, RECORD_FRAME_SIZES, address - function->address, &end);
}

void go_frame_rows(const struct binary *binary, const struct function *function, unwind_row_vec *rows)
{
	// Below these lies another stack, or nothing.
	static const char *const roots[] = {"runtime.goexit",      "runtime.mstart",      "runtime.mcall",
					    "runtime.morestack",   "runtime.systemstack", "runtime.asmcgocall",
					    "runtime.cgocallback", "runtime.rt0_go",      "runtime.clone"};
	uint32_t start = (uint32_t)(function->address - binary->code_start), at = 0;
	bool is_root = false;
	for (size_t i = 0; i < ARRAY_SIZE(roots); i++)
		is_root |= !strcmp(go_function_of(binary, function).name, roots[i]);
	for (struct steps steps = steps_of(binary->go, field_of(binary->go, function->go_record, RECORD_FRAME_SIZES));
	     !is_root && at < function->size && step(&steps) &&
	     steps.value < UNWIND_MAX_OFFSET - MACHINE_CALL_FRAME_SIZE;
	     at = (uint32_t)steps.end)
		VEC_PUSH(rows, (struct unwind_row){.start = start + at,
						   UNWIND_SP,
						   0,
						   (steps.value + MACHINE_CALL_FRAME_SIZE) & UNWIND_MAX_OFFSET});
	VEC_PUSH(rows, (struct unwind_row){.start = start + MIN(at, function->size), UNWIND_END});
}

const char *go_source(const struct binary *binary, const struct function *function, uint32_t *line)
{
	const struct go_module *go = binary->go;
	uint64_t end;
	int32_t file = value_at(go, function->go_record, RECORD_FILES, 0, &end);
	*line = (uint32_t)MAX(value_at(go, function->go_record, RECORD_LINES, 0, &end), 0);
	uint64_t unit = field_of(go, function->go_record, RECORD_UNIT);
	const char *name = file < 0 ? "" : string_in(go->files, word_in(go->units, 4 * (unit + (uint32_t)file)));
	return *name ? name : NULL;
}
