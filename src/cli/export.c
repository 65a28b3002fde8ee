// The export command.
#include "base/units.h"
#include "cli/output.h"
#include "present/folded.h"
#include "present/formats.h"
#include "present/jsonl.h"
#include "present/parquet.h"
#include "present/pprof.h"

enum format {
	FORMAT_PERFETTO,
	FORMAT_CHROME,
	FORMAT_PPROF,
	FORMAT_FOLDED,
	FORMAT_JSONL,
	FORMAT_PARQUET,
};

enum {
	// Perfetto's viewer has about 2 GB, and a trace grows up to four times as it loads.
	USUAL_SIZE = 256 << 20,
	LEAST_SIZE = 16 << 10,
	MANY_CALLS = 30000000,
};

static const char *const FORMATS[] = {"perfetto", "chrome", "pprof", "folded", "jsonl", "parquet", NULL};
static const char *const VALUES[] = {[FOLDED_SELF_NS] = "self",
				     [FOLDED_CALLS] = "calls",
				     [FOLDED_CPU_NS] = "cpu",
				     [FOLDED_SAMPLES] = "samples",
				     NULL};

struct request {
	int format, value;
	const char *path;
	uint64_t max_size; // 0 if not given, and UINT64_MAX for none
	struct path_wish wish;
};

static struct error *option_max_size(const char *value, void *target)
{
	uint64_t *size = target;
	*size = UINT64_MAX;
	if (strcmp(value, "none") != 0)
		TRY(parse_size(value, size));
	return *size >= LEAST_SIZE ? NULL : error_create("the size must be at least 16K, or none");
}

// `wanted` is an enum folded_value, or negative.
static struct walk_summary write_folded(struct reading *reading, FILE *out, int wanted)
{
	AUTO(tree_deinit) struct tree tree;
	tree_init(&tree, reading->trace, &reading->filter);
	enum folded_value usual =
		calls_yield_to_samples(reading->trace, &tree.summary) ? FOLDED_CPU_NS : FOLDED_SELF_NS;
	enum folded_value value = wanted < 0 ? usual : (enum folded_value)wanted;
	if (reading->format == OUTPUT_JSON) {
		json_open(&reading->json, "stacks", '[');
		folded_write_json(&reading->json, reading->trace, &tree, value);
		json_close(&reading->json, ']');
	} else {
		folded_write(out, reading->trace, &tree, value);
	}
	return tree.summary;
}

static struct error *prepare_scene(struct reading *reading, struct scene *scene, const struct path_wish *wish)
{
	struct pass pass = {.trace = reading->trace, .filter = &reading->filter};
	scene_init(scene, &pass);
	pass_run(&pass);
	return output_mark_paths(reading, wish, scene, NULL);
}

static struct walk_summary write_timeline(struct reading *reading, FILE *out, struct scene *scene,
					  const struct request *request)
{
	const struct timeline_format *format = request->format == FORMAT_CHROME ? &chrome_format : &perfetto_format;
	uint64_t size = request->max_size ? request->max_size : USUAL_SIZE;
	if (size != UINT64_MAX)
		scene_fit(scene, format->prices, size);
	format->write(out, scene);
	output_say_omissions(reading, scene, size);
	return scene->summary;
}

static struct walk_summary write_export(struct reading *reading, FILE *out, struct scene *scene,
					const struct request *request)
{
	switch (request->format) {
	case FORMAT_FOLDED:
		return write_folded(reading, out, request->value);
	case FORMAT_PPROF:
		return pprof_write(out, reading->trace, &reading->filter);
	case FORMAT_JSONL:
		return jsonl_write(out, reading->trace, &reading->filter);
	case FORMAT_PARQUET:
		return parquet_write(out, reading->trace, &reading->filter);
	default:
		return write_timeline(reading, out, scene, request);
	}
}

static void check_request(const struct command *command, const struct request *request, const struct reading *reading)
{
	bool to_stdout = !request->path || !strcmp(request->path, "-");
	if (request->format < 0)
		command_misuse(command, "export needs --format, such as --format perfetto");
	if (request->value >= 0 && request->format != FORMAT_FOLDED)
		command_misuse(command, "--value is only for --format folded");
	if (request->max_size && request->format > FORMAT_CHROME)
		command_misuse(command, "--max-size is only for --format perfetto and chrome");
	if ((request->wish.call_id || request->wish.glob) && request->format > FORMAT_CHROME)
		command_misuse(command, "--call and --why are only for --format perfetto and chrome");
	if (to_stdout && reading->format == OUTPUT_JSON && request->format != FORMAT_FOLDED)
		command_misuse(command, "--json describes the export on stdout, so give the export a file with -o");
	if (to_stdout && isatty(STDOUT_FILENO) &&
	    (request->format == FORMAT_PERFETTO || request->format == FORMAT_PPROF ||
	     request->format == FORMAT_PARQUET))
		command_misuse(command, "this format is not text; give it a file with -o");
}

static int run(const struct command *command, int argc, char **argv)
{
	struct request request = {.format = -1, .value = -1, .wish = {.command = command}};
	const struct option_spec options[] = {
		OPTION_CHOICE(0, "format", "FORMAT", "What to write", &request.format, FORMATS),
		{'o', "output", "FILE", "Where to write, instead of stdout", option_text, &request.path},
		{0, "max-size", "SIZE|none", "Leave the shortest calls out of a larger timeline; 256M by default",
		 option_max_size, &request.max_size},
		OPTION_CHOICE(0, "value", "VALUE", "A folded stack's number; times are in nanoseconds", &request.value,
			      VALUES),
		PATH_WISH_OPTIONS(&request.wish),
		{0},
	};
	AUTO(reading_deinit) struct reading reading;
	struct error *error =
		reading_init(&reading, command, argc, argv, options, READ_FILTERS | READ_STACKS | READ_SAMPLES);
	check_request(command, &request, &reading);
	FILE *out = NULL;
	if (!error && request.value >= 0)
		error = request.value >= FOLDED_CPU_NS ? trace_require_samples(reading.trace)
						       : trace_require_times(reading.trace);
	AUTO(scene_deinit) struct scene scene = {0};
	if (!error && request.format <= FORMAT_CHROME)
		error = prepare_scene(&reading, &scene, &request.wish);
	if (!error)
		error = output_open(request.path, reading.trace, &out);
	if (error)
		return conclude(error, EXIT_FAILURE);
	if (reading.trace->end.calls >= MANY_CALLS && isatty(STDERR_FILENO))
		say("reading %s calls; --from and --to make that quicker", label_count(reading.trace->end.calls).text);
	reading_begin(&reading, request.format == FORMAT_FOLDED ? out : stdout);
	struct walk_summary summary = write_export(&reading, out, &scene, &request);
	reading_end(&reading, &summary);
	return conclude(output_close(request.path, out), EXIT_FAILURE);
}

const struct command export_command = {
	.name = "export",
	.summary = "Write the trace in another tool's format",
	.usage = "weft export --format FORMAT [OPTION...] [TRACE]",
	.example = "weft export --format perfetto -o trace.pftrace",
	.run = run,
};
