#include "cli/output.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/units.h"

struct error *output_open(const char *path, const struct trace *trace, FILE **out)
{
	struct stat input, output;
	*out = stdout;
	if (!path || !strcmp(path, "-"))
		return NULL;
	if (!fstat(trace->fd, &input) && !stat(path, &output) && input.st_dev == output.st_dev &&
	    input.st_ino == output.st_ino)
		return error_create("%s is the trace itself; choose another file with -o", path);
	// An export tells as much as the trace does, so it is as private.
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	*out = fd < 0 ? NULL : fdopen(fd, "w");
	if (!*out)
		return error_advise(error_from_errno("cannot write %s", path), "choose another file with -o");
	take_fd(&fd);
	return NULL;
}

struct error *output_close(const char *path, FILE *out)
{
	if (out == stdout)
		return NULL;
	bool had_failed = ferror(out);
	if (fclose(out) || had_failed)
		return error_from_errno("cannot write %s", path);
	return NULL;
}

// Calls come in bursts, so this is half of what would fit on average, and a round number.
static uint64_t window_ns(uint64_t length_ns, uint64_t whole_size, uint64_t size)
{
	uint64_t ns = (uint64_t)((double)length_ns * (double)size / (double)MAX(whole_size, size) / 2);
	uint64_t unit = 1;
	for (; ns >= 10; ns /= 10)
		unit *= 10;
	return MAX(ns * unit, NS_PER_US);
}

static struct label typed_duration(uint64_t ns)
{
	struct label label;
	bool whole_ms = ns % NS_PER_MS == 0;
	snprintf(label.text, sizeof(label.text), "%" PRIu64 "%s", ns / (whole_ms ? NS_PER_MS : NS_PER_US),
		 whole_ms ? "ms" : "us");
	return label;
}

void output_say_omissions(struct reading *reading, const struct scene *scene, uint64_t size)
{
	const struct omissions *omitted = &scene->omitted;
	uint64_t length_ns = window_ns(scene->last_ns - scene->first_ns, scene->whole_size, size);
	uint64_t from_ns = (scene->first_ns + scene->last_ns) / 2 / length_ns * length_ns;
	if (reading->format == OUTPUT_JSON) {
		json_number(&reading->json, "min_duration_ns", scene->min_ns);
		json_number(&reading->json, "omitted_calls", omitted->calls + omitted->too_deep);
		json_number(&reading->json, "omitted_others", omitted->others);
	}
	AUTO_FREE char *others = omitted->others
					 ? must_format(" and %s", label_things(omitted->others, "other span").text)
					 : must_strdup("");
	if (omitted->calls || omitted->others)
		say("to fit, the timeline leaves out %s%s under %s; for a window in full, add options such as "
		    "--from %s --to %s, or raise --max-size",
		    label_things(omitted->calls, "call").text, others, label_duration(scene->min_ns).text,
		    typed_duration(from_ns).text, typed_duration(from_ns + length_ns).text);
	if (omitted->too_deep)
		say("the timeline leaves out %s more than %d deep; -N can hide their callers",
		    label_things(omitted->too_deep, "call").text, SCENE_MAX_DEPTH);
}

struct error *output_mark_paths(struct reading *reading, const struct path_wish *wish, struct scene *scene,
				struct json *page)
{
	if (wish->call_id && wish->glob)
		command_misuse(wish->command, "give --call or --why, not both");
	FEATURES_WITH(i, commands, mark_paths) {
		TRY(FEATURES[i]->commands->mark_paths(reading, wish, scene, page));
	}
	return NULL;
}
