// Finds the runtime's description of a Go module, and plugs the reading of its tables into code/.
#include "arch/machine.h"
#include "base/prefix.h"
#include "code/go/build_info.h"
#include "code/go/functions.h"
#include "code/go/types.h"
#include "code/hooks.h"
#include "code/relocations.h"
#include "code/symbols.h"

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

// Of runtime._func, after the entry's address.
enum {
	RECORD_SIZE_1_16 = 36,
	RECORD_SIZE_1_20 = 40,
};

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

// The runtime makes the same check when it starts. It fails if a release has moved any of the words involved.
static bool table_spans_module(const struct binary *binary, uint64_t module)
{
	uint64_t first = go_table_address(binary, 0);
	uint64_t last = go_table_address(binary, go_module(binary)->function_count);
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
	go->records_address = binary_pointer_at(binary, module + 8 * MODULE_RECORDS);
	go->has_start_lines = magic == MAGIC_1_20;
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

// An older plugin has neither build information nor a section for its table.
static bool has_runtime(const struct binary *binary)
{
	uint64_t address;
	return !elf_section_named(binary->elf, ".gopclntab", &address).failed ||
	       binary_dynamic_symbol(binary, "runtime.lastmoduledatap");
}

static void load(struct binary *binary)
{
	uint64_t build_info = go_find_build_info(binary);
	if (!build_info && !has_runtime(binary))
		return;
	struct go_module *go = NEW(struct go_module);
	go->build_info = build_info;
	binary->language = &go_code_hooks;
	binary->language_tables = go;
	binary_load_pointers(binary);
	go_read_version(binary, go);
	if (!find_module(binary, go)) {
		go->function_count = 0;
		go->problem = "its table of functions has a format that weft does not know";
		return;
	}
	go_add_symbols(binary);
	go_types_load(binary, go);
}

static bool is_false_symbol(const char *name)
{
	return !strcmp(name, "runtime.etext") || starts_with(name, "go:textfips");
}

static void destroy(void *tables)
{
	struct go_module *go = tables;
	strings_deinit(&go->wait_reasons);
	free(go);
}

static uint32_t recovery_of(const struct binary *binary, const struct function *function)
{
	return go_function_of(binary, function).recovery;
}

static bool begins_stack(const struct binary *binary, const struct function *function)
{
	static const char *const names[] = {"runtime.goexit", "runtime.mstart", "runtime.rt0_go", "runtime.clone"};
	const char *name = function->symbol == NO_INDEX ? "" : binary->symbols.items[function->symbol].name;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		size_t length = strlen(names[i]);
		if (!strncmp(name, names[i], length) && (!name[length] || name[length] == '.'))
			return true;
	}
	return false;
}

const struct code_hooks go_code_hooks = {
	.load = load,
	.is_false_symbol = is_false_symbol,
	.describe_functions = go_describe_functions,
	.destroy = destroy,
	.frame_size = go_frame_size,
	.frame_rows = go_frame_rows,
	.begins_stack = begins_stack,
	.resumption = recovery_of,
	.source = go_source,
	.inlined_names = go_inlined_names,
	.source_frames = go_source_frames,
};
