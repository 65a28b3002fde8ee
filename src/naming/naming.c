#include "naming/naming.h"

#include "base/demangle.h"
#include "code/debug_file.h"
#include "code/mini_debug.h"
#include "code/positions.h"
#include "naming/late_symbols.h"
#include "naming/ways.h"
#include "trace/reader.h"

enum {
	MOST_PICKED = 8
};

// A function or a place.
struct item {
	uint64_t address;
	uint32_t number;
};

typedef VEC(struct item) item_vec;

// What is to be looked up in one module.
struct module_work {
	item_vec functions, places;
};

static int compare_items(const void *a, const void *b)
{
	return COMPARE(((const struct item *)a)->address, ((const struct item *)b)->address);
}

// One for each module.
static struct module_work *share_out(const struct trace *trace)
{
	struct module_work *work = NEW_ARRAY(struct module_work, trace->modules.count);
	for (uint32_t i = 0; i < trace->functions.count; i++) {
		const struct trace_function *function = &trace->functions.items[i];
		if (trace_has_address(trace, i))
			VEC_PUSH(&work[function->module].functions, (struct item){function->address, i});
	}
	for (uint32_t i = 0; i < trace->places.count; i++) {
		const struct trace_place *place = &trace->places.items[i];
		if (trace_has_address(trace, place->function) && !place->position)
			VEC_PUSH(&work[trace->functions.items[place->function].module].places,
				 (struct item){place->address, i});
	}
	return work;
}

static void write_beginning(void *context, uint32_t index, const char *file, uint32_t line)
{
	struct namer *namer = context;
	uint32_t function = namer_function_at(namer, namer->binary->functions.items[index].address);
	if (function != NO_INDEX)
		trace_write_source(namer->writer, function, file, line);
}

static void write_only_beginnings(struct namer *namer)
{
	AUTO_VEC index_vec indexes = {0};
	VEC_EACH(function, &namer->functions) {
		uint32_t index = binary_function_at(namer->binary, namer->trace->functions.items[*function].address);
		if (index != NO_INDEX)
			VEC_PUSH(&indexes, index);
	}
	positions_find(namer->binary, &indexes, write_beginning, namer);
}

static void write_beginnings(struct namer *namer)
{
	VEC_EACH(number, &namer->functions) {
		const struct trace_function *function = &namer->trace->functions.items[*number];
		uint32_t line;
		const char *file = function->file ? NULL : sources_find(namer->sources, function->address, &line);
		if (file)
			trace_write_source(namer->writer, *number, file, line);
	}
}

// Returns how many have a line now.
static uint64_t write_places(struct namer *namer, item_vec *places)
{
	AUTO_VEC source_frame_vec frames = {0};
	uint64_t found = 0;
	VEC_SORT(places, compare_items);
	VEC_EACH(place, places) {
		sources_find_frames(namer->sources, place->address, &frames);
		if (!frames.count)
			continue;
		trace_write_place_position(namer->writer, place->number,
					   namer_position(namer, frames.items, frames.count));
		found++;
	}
	return found;
}

static void add_notice(struct namer *namer, struct naming_result *result, const char *text)
{
	VEC_EACH(notice, &namer->trace->notices)
		if (strstr(*notice, text))
			return;
	VEC_PUSH(&result->notices, must_strdup(text));
	trace_write_notice(namer->writer, text);
}

// Whoever has picked a few functions by name expects all their calls.
static void note_inlined_calls(struct namer *namer, struct naming_result *result)
{
	const struct trace_module *module = &namer->trace->modules.items[namer->module];
	if (!namer->binary || module->selected > MOST_PICKED || 2 * module->selected > namer->binary->functions.count)
		return;
	VEC_EACH(number, &namer->functions) {
		const struct trace_function *function = &namer->trace->functions.items[*number];
		if (function->untraced || !sources_is_also_inlined(namer->sources, function->address))
			continue;
		AUTO_FREE char *name = demangle_name(function->symbols);
		AUTO_FREE char *text =
			must_format("the compiler may also have inlined %s, and such calls are not counted; "
				    "--sample HZ gives their CPU time",
				    name);
		add_notice(namer, result, text);
	}
}

static bool has_timed_calls(const struct namer *namer)
{
	const struct trace *trace = namer->trace;
	// The oldest traces do not say which of their functions were traced.
	return trace->flags_untraced && trace->modules.items[namer->module].traced &&
	       !(trace->start.features & RECORDED_COUNTS);
}

static void name_module(struct namer *namer, const struct module_files *files, struct module_work *work,
			struct naming_result *result)
{
	namer->binary = files->binary;
	namer->functions.count = 0;
	VEC_SORT(&work->functions, compare_items);
	VEC_EACH(function, &work->functions)
		VEC_PUSH(&namer->functions, function->number);
	if (files->only_beginnings) {
		write_only_beginnings(namer);
		return;
	}
	const char *path = namer->trace->modules.items[namer->module].path;
	bool is_late = files->debug_fd >= 0;
	namer->sources = is_late ? sources_create_from(files->binary, dwarf_file_open(files->debug_fd, path, ""))
				 : sources_create(files->binary);
	if (is_late)
		result->functions += late_symbols_write(namer, files->debug_fd);
	write_beginnings(namer);
	result->places += write_places(namer, &work->places);
	bool has_inlining = files->binary && (files->binary->language || sources_units(namer->sources)->ranges.count);
	if (has_inlining && has_timed_calls(namer)) {
		ways_write(namer);
		note_inlined_calls(namer, result);
	}
	if (sources_problem(namer->sources))
		add_notice(namer, result, sources_problem(namer->sources));
	sources_destroy(namer->sources);
}

bool naming_has_use_for(const struct module_files *files)
{
	const struct binary *binary = files->binary;
	return files->debug_fd >= 0 ||
	       (binary && (binary->language || binary->debug_elf || debug_file_has_dwarf(binary->elf) ||
			   mini_debug_is_foreign(binary->elf)));
}

void naming_run(const struct trace *trace, const module_files_vec *files, struct trace_writer *writer,
		struct naming_result *result)
{
	*result = (struct naming_result){0};
	AUTO(namer_deinit) struct namer namer;
	namer_init(&namer, trace, writer);
	AUTO_FREE struct module_work *work = share_out(trace);
	for (; namer.module < trace->modules.count; namer.module++) {
		const struct module_files *own = namer.module < files->count ? &files->items[namer.module] : NULL;
		if (own && (own->binary || own->debug_fd >= 0) && work[namer.module].functions.count)
			name_module(&namer, own, &work[namer.module], result);
		VEC_FREE(&work[namer.module].functions);
		VEC_FREE(&work[namer.module].places);
	}
}

void naming_run_on_records(const byte_vec *records, const module_files_vec *files, struct trace_writer *writer,
			   struct naming_result *result)
{
	struct trace *trace = trace_open_records(records);
	naming_run(trace, files, writer, result);
	trace_destroy(trace);
}
