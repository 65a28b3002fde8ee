// The symbolize command.
#include <fcntl.h>

#include "base/units.h"
#include "cli/fetching.h"
#include "cli/output.h"
#include "code/debug_file.h"
#include "naming/naming.h"
#include "naming/originals.h"

struct symbolizer {
	struct reading reading;
	struct originals originals;
	struct debug_fetcher *fetcher; // NULL without a server
	index_vec given_fds;
	module_files_vec files;
	uint64_t *nameless; // for each module, its functions that have no names; UINT64_MAX if it has no function
};

static struct error *option_debug_file(const char *path, void *target)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return error_from_errno("cannot open %s", path);
	VEC_PUSH((index_vec *)target, (uint32_t)fd);
	return NULL;
}

static void count_nameless(struct symbolizer *symbolizer)
{
	const struct trace *trace = symbolizer->reading.trace;
	symbolizer->nameless = NEW_ARRAY(uint64_t, trace->modules.count);
	memset(symbolizer->nameless, UINT8_MAX, trace->modules.count * sizeof(uint64_t));
	for (uint32_t i = 0; i < trace->functions.count; i++) {
		uint64_t *count = &symbolizer->nameless[trace->functions.items[i].module];
		if (trace_has_address(trace, i))
			*count = (*count == UINT64_MAX ? 0 : *count) + trace_function_is_nameless(trace, i);
	}
}

static struct error *check_given(const struct symbolizer *symbolizer)
{
	VEC_EACH(fd, &symbolizer->given_fds) {
		bool is_used = false;
		VEC_EACH(module, &symbolizer->reading.trace->modules)
			is_used |= *module->build_id && debug_file_matches((int)*fd, module->build_id);
		if (!is_used)
			return error_create(
				"a file that --debug-file names has no symbols, or is of a build that %s is not; "
				"'weft info --json' gives the build ids",
				symbolizer->reading.trace->path);
	}
	return NULL;
}

// Or -1.
static int find_debug_file(struct symbolizer *symbolizer, const struct trace_module *module)
{
	if (!debug_file_is_build_id(module->build_id))
		return -1;
	VEC_EACH(given, &symbolizer->given_fds)
		if (debug_file_matches((int)*given, module->build_id))
			return dup((int)*given);
	int fd = debug_file_find(module->build_id, module->path);
	if (fd >= 0 || !symbolizer->fetcher || debug_fetcher_has_given_up(symbolizer->fetcher))
		return fd;
	struct error *error = debug_fetcher_get(symbolizer->fetcher, module->build_id, module->name, &fd);
	if (error && !debug_server_lacks_file(error))
		say("%s", error->message);
	return error_discard(error) ? -1 : fd;
}

static void find_files(struct symbolizer *symbolizer)
{
	const struct trace *trace = symbolizer->reading.trace;
	for (uint32_t i = 0; i < trace->modules.count; i++) {
		const struct trace_module *module = &trace->modules.items[i];
		struct module_files files = {.debug_fd = -1};
		if (symbolizer->nameless[i] != UINT64_MAX && *module->path == '/') {
			files.debug_fd = find_debug_file(symbolizer, module);
			error_discard(originals_find(&symbolizer->originals, i, &files.binary));
		}
		VEC_PUSH(&symbolizer->files, files);
	}
}

static bool copy_part(const struct trace *trace, FILE *out, uint64_t from, uint64_t to)
{
	char buffer[1 << 16];
	for (ssize_t size; from < to; from += (uint64_t)size) {
		size = pread(trace->fd, buffer, MIN(to - from, sizeof(buffer)), (off_t)from);
		if (size <= 0)
			return false;
		fwrite(buffer, 1, (size_t)size, out);
	}
	return true;
}

// Whatever is damaged stays so, after the new records.
static struct error *write_copy(const struct trace *trace, const char *path, FILE *out, const byte_vec *chunks)
{
	bool is_read = copy_part(trace, out, 0, trace->chunks_end);
	if (chunks->count)
		fwrite(chunks->items, 1, chunks->count, out);
	is_read = is_read && copy_part(trace, out, trace->chunks_end, trace->size);
	struct error *error = is_read ? NULL : error_from_errno("cannot read %s", trace->path);
	return error_first(error, output_close(path, out));
}

static void report_missing(struct symbolizer *symbolizer)
{
	struct reading *reading = &symbolizer->reading;
	bool is_json = reading->format == OUTPUT_JSON;
	if (is_json)
		json_open(&reading->json, "missing", '[');
	for (uint32_t i = 0; i < reading->trace->modules.count; i++) {
		const struct trace_module *module = &reading->trace->modules.items[i];
		uint64_t nameless = symbolizer->nameless[i];
		if (!nameless || nameless == UINT64_MAX || symbolizer->files.items[i].debug_fd >= 0 ||
		    *module->path != '/')
			continue;
		if (is_json) {
			json_open(&reading->json, NULL, '{');
			json_string(&reading->json, "module", module->name);
			json_string(&reading->json, "build_id", *module->build_id ? module->build_id : NULL);
			json_number(&reading->json, "unnamed_functions", nameless);
			json_close(&reading->json, '}');
		}
		if (*module->build_id)
			say("%s keeps %s without names, since no debug file has its build id, %s; install one, give it "
			    "with "
			    "--debug-file, or set DEBUGINFOD_URLS",
			    module->name, label_things(nameless, "function").text, module->build_id);
		else
			say("%s keeps %s without names, since it has no build id to find its debug file by; link it "
			    "with "
			    "--build-id",
			    module->name, label_things(nameless, "function").text);
	}
	if (is_json)
		json_close(&reading->json, ']');
}

static void report(struct symbolizer *symbolizer, const char *path, const struct naming_result *result)
{
	struct reading *reading = &symbolizer->reading;
	const struct trace *trace = reading->trace;
	reading_begin(reading, stdout);
	if (reading->format == OUTPUT_JSON) {
		json_string(&reading->json, "file", path);
		json_number(&reading->json, "named_functions", result->functions);
		json_number(&reading->json, "located_addresses", result->places);
	}
	VEC_EACH(notice, &result->notices)
		say("%s", *notice);
	report_missing(symbolizer);
	struct walk_summary summary = {.lost_events = trace->end.lost_events, .duration_ns = trace->end.duration_ns};
	AUTO_FREE char *shortfall = reading_shortfall(trace, &summary);
	summary.complete = !shortfall;
	reading_end(reading, &summary);
	say("wrote %s, with new names for %s, and lines for %s that stacks were at", path,
	    label_things(result->functions, "function").text, label_things(result->places, "instruction").text);
}

static struct error *symbolize(struct symbolizer *symbolizer, const char *path)
{
	const struct trace *trace = symbolizer->originals.trace = symbolizer->reading.trace;
	TRY(check_given(symbolizer));
	FILE *out;
	TRY(output_open(path, trace, &out));
	count_nameless(symbolizer);
	symbolizer->fetcher = debug_server_is_set() ? fetching_create_fetcher() : NULL;
	find_files(symbolizer);

	AUTO_VEC byte_vec chunks = {0};
	struct trace_writer *writer = trace_writer_create_buffer(&chunks);
	struct naming_result result;
	naming_run(trace, &symbolizer->files, writer, &result);
	struct error *error = trace_writer_close(writer, NULL);
	error = error_first(error, write_copy(trace, path, out, &chunks));
	if (!error)
		report(symbolizer, path, &result);
	strings_deinit(&result.notices);
	return error;
}

static void symbolizer_deinit(struct symbolizer *symbolizer)
{
	if (symbolizer->fetcher)
		debug_fetcher_destroy(symbolizer->fetcher);
	VEC_EACH(fd, &symbolizer->given_fds)
		close((int)*fd);
	VEC_FREE(&symbolizer->given_fds);
	VEC_EACH(files, &symbolizer->files)
		auto_close(&files->debug_fd);
	VEC_FREE(&symbolizer->files);
	free(symbolizer->nameless);
	originals_deinit(&symbolizer->originals);
	reading_deinit(&symbolizer->reading);
}

static int run(const struct command *command, int argc, char **argv)
{
	AUTO(symbolizer_deinit) struct symbolizer symbolizer = {0};
	const char *path = NULL;
	const struct option_spec options[] = {
		{'o', "output", "FILE", "Where to write the copy", option_text, &path},
		{0, "debug-file", "FILE", "Also use this debug file, or unstripped build; may be repeated",
		 option_debug_file, &symbolizer.given_fds},
		{0},
	};
	int first = reading_parse(&symbolizer.reading, command, argc, argv, options, 0);
	if (!path || (!strcmp(path, "-") && symbolizer.reading.format == OUTPUT_JSON))
		command_misuse(command, "name a file for the copy, as in 'weft symbolize -o named.trace'");
	struct error *error = reading_open(&symbolizer.reading, command, argc - first, argv + first, 0);
	return conclude(error ? error : symbolize(&symbolizer, path), EXIT_FAILURE);
}

const struct command symbolize_command = {
	.name = "symbolize",
	.summary = "Copy a trace of stripped code, with names and lines from debug files",
	.usage = "weft symbolize -o FILE [OPTION...] [TRACE]",
	.example = "weft symbolize -o named.trace --debug-file server.debug",
	.run = run,
};
