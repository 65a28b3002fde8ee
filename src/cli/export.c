#include <fcntl.h>
#include <sys/stat.h>

#include "cli/reading.h"
#include "export/folded.h"

static const char *const FORMATS[] = {"folded", NULL};
static const char *const VALUES[] = {[FOLDED_SELF_NS] = "self", [FOLDED_CALLS] = "calls", NULL};

static struct error *open_output(const char *path, const struct trace *trace, FILE **out)
{
	struct stat input, output;
	if (!fstat(trace->fd, &input) && !stat(path, &output) && input.st_dev == output.st_dev &&
	    input.st_ino == output.st_ino)
		return error_create("%s is the trace itself; choose another file with -o", path);
	// An export tells as much as the trace does, so it is as private.
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (fd < 0 || !(*out = fdopen(fd, "w")))
		return error_advise(error_from_errno("cannot write %s", path), "choose another file with -o");
	take_fd(&fd);
	return NULL;
}

static void write_folded(struct reading *reading, FILE *out, enum folded_value value)
{
	AUTO(tree_deinit) struct tree tree;
	tree_init(&tree, reading->trace, &reading->filter);
	reading_begin(reading, out);
	if (reading->format == OUTPUT_JSON) {
		json_open(&reading->json, "stacks", '[');
		folded_write_json(&reading->json, reading->trace, &tree, value);
		json_close(&reading->json, ']');
	} else {
		folded_write(out, reading->trace, &tree, value);
	}
	reading_end(reading, &tree.summary);
}

static int run(const struct command *command, int argc, char **argv)
{
	int format = -1, value = FOLDED_SELF_NS;
	const char *path = NULL;
	const struct option_spec options[] = {
		OPTION_CHOICE(0, "format", "FORMAT", "What to write", &format, FORMATS),
		OPTION_CHOICE(0, "value", "VALUE", "Each stack's number, in nanoseconds or calls", &value, VALUES),
		{'o', "output", "FILE", "Where to write, instead of stdout", option_text, &path},
		{0},
	};
	AUTO(reading_deinit) struct reading reading;
	struct error *error = reading_init(&reading, command, argc, argv, options, READ_FILTERS | READ_STACKS);
	if (format < 0)
		command_misuse(command, "export needs --format, such as --format folded");
	FILE *out = stdout;
	if (!error && path && strcmp(path, "-") != 0)
		error = open_output(path, reading.trace, &out);
	if (error)
		return conclude(error, EXIT_FAILURE);
	write_folded(&reading, out, (enum folded_value)value);
	if (out != stdout && (ferror(out) | fclose(out)))
		error = error_from_errno("cannot write %s", path);
	return conclude(error, EXIT_FAILURE);
}

const struct command export_command = {"export", "Write the trace in another tool's format",
				       "weft export --format FORMAT [OPTION...] [TRACE]",
				       "weft export --format folded -o stacks.txt", run};
