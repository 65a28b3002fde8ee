// The index command.
#include "base/units.h"
#include "cli/indexing.h"

static int run(const struct command *command, int argc, char **argv)
{
	AUTO(reading_deinit) struct reading reading;
	AUTO(viewer_deinit) struct viewer viewer = {0};
	struct error *error = reading_init(&reading, command, argc, argv, NULL, READ_STACKS | READ_SAMPLES);
	if (!error)
		error = indexing_prepare_viewer(&viewer, &reading, &(struct path_wish){.command = command});
	if (error)
		return conclude(error, EXIT_FAILURE);
	uint64_t size = store_size(viewer.index.store) + store_size(viewer.store);
	if (!store_is_cached(viewer.index.store) || !store_is_cached(viewer.store))
		return conclude(
			error_create("the index, of %s, cannot be kept in the cache; set XDG_CACHE_HOME to a folder "
				     "of your own, and WEFT_CACHE_SIZE to more than that",
				     label_size(size).text),
			EXIT_FAILURE);
	reading_begin(&reading, stdout);
	if (reading.format == OUTPUT_JSON) {
		json_number(&reading.json, "index_bytes", size);
		json_number(&reading.json, "trace_bytes", reading.trace->size);
	} else {
		printf("The index is in the cache. It takes %s, and the trace %s.\n", label_size(size).text,
		       label_size(reading.trace->size).text);
	}
	reading_end(&reading, &viewer.index.facts.summary);
	return conclude(NULL, EXIT_FAILURE);
}

const struct command index_command = {
	.name = "index",
	.summary = "Index a trace now, so that view and sql need not",
	.usage = "weft index [OPTION...] [TRACE]",
	.example = "weft index nightly.trace",
	.run = run,
};
