// The view command.
#include <fcntl.h>
#include <spawn.h>

#include "cli/hooks.h"
#include "cli/output.h"
#include "present/page.h"

enum {
	SECTION_ROWS = 100
};

// What the page and the features need is gathered in one pass.
static void fill_page(struct page *page, struct reading *reading, struct pass *pass)
{
	void *sections[MAX_FEATURES] = {0};
	FEATURES_WITH(i, commands, begin_section) {
		sections[i] = FEATURES[i]->commands->begin_section(pass);
	}
	pass_run(pass);
	page_fill(page);

	struct reading into = *reading;
	into.format = OUTPUT_JSON;
	into.limit = SECTION_ROWS;
	into.json = page->json;
	FEATURES_WITH(i, commands, write_section) {
		if (sections[i])
			FEATURES[i]->commands->write_section(&into, sections[i]);
	}
}

// Whoever is sent the page has not seen what weft said.
static void add_caveats(struct page *page, const struct reading *reading, int argc, char **argv)
{
	AUTO(strings_deinit) string_vec caveats = reading_caveats(reading, &page->scene.summary);
	json_bool(&page->json, "complete", page->scene.summary.complete);
	json_open(&page->json, "caveats", '[');
	VEC_EACH(caveat, &caveats)
		json_string(&page->json, NULL, *caveat);
	json_close(&page->json, ']');
	json_open(&page->json, "made_with", '[');
	for (int i = 0; i < argc; i++)
		page_text(page, NULL, argv[i]);
	json_close(&page->json, ']');
}

// Returns whether there is one. It is not waited for.
static bool open_browser(const char *path)
{
	const char *chosen = getenv("BROWSER");
	bool has_choice = chosen && *chosen;
	AUTO_FREE char *whole_path = realpath(path, NULL);
	AUTO_FREE char *program = has_choice ? must_strndup(chosen, strcspn(chosen, ": ")) : must_strdup("xdg-open");
	if (!whole_path || (!has_choice && !getenv("DISPLAY") && !getenv("WAYLAND_DISPLAY")))
		return false;
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	posix_spawn_file_actions_init(&actions);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
	pid_t pid;
	int failed = posix_spawnp(&pid, program, &actions, &attributes, (char *[]){program, whole_path, NULL}, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return !failed;
}

static char *usual_path(const char *trace_path)
{
	size_t length = strlen(trace_path);
	size_t suffix = strlen(".trace");
	length -= length > suffix && !strcmp(trace_path + length - suffix, ".trace") ? suffix : 0;
	return must_format("%.*s.html", (int)length, trace_path);
}

static int run(const struct command *command, int argc, char **argv)
{
	const char *path = NULL;
	bool stay = false;
	struct path_wish wish = {.command = command};
	const struct option_spec options[] = {
		{'o', "output", "FILE", "Where to write, instead of beside the trace", option_text, &path},
		{0, "no-open", NULL, "Do not open a browser", option_flag, &stay},
		PATH_WISH_OPTIONS(&wish),
		{0},
	};
	AUTO(reading_deinit) struct reading reading;
	struct error *error =
		reading_init(&reading, command, argc, argv, options, READ_FILTERS | READ_STACKS | READ_SAMPLES);
	if (path && !strcmp(path, "-") && reading.format == OUTPUT_JSON)
		command_misuse(command, "--json describes the page on stdout, so give the page a file");
	if (error)
		return conclude(error, EXIT_FAILURE);
	AUTO_FREE char *beside = path ? NULL : usual_path(reading.trace->path);
	path = path ? path : beside;
	struct pass pass = {.trace = reading.trace, .filter = &reading.filter};
	AUTO(page_deinit) struct page page;
	page_init(&page, &pass);
	FILE *out = NULL;
	error = output_mark_paths(&reading, &wish, &page.scene, &page.json);
	if (!error)
		error = output_open(path, reading.trace, &out);
	if (error) {
		VEC_FREE(&pass.visitors);
		return conclude(error, EXIT_FAILURE);
	}
	fill_page(&page, &reading, &pass);
	add_caveats(&page, &reading, argc, argv);
	page_write(&page, out);
	bool has_file = out != stdout;
	error = output_close(path, out);
	if (error)
		return conclude(error, EXIT_FAILURE);
	reading_begin(&reading, stdout);
	if (reading.format == OUTPUT_JSON)
		json_string(&reading.json, "file", path);
	output_say_omissions(&reading, &page.scene, PAGE_TIMELINE_SIZE, "");
	reading_end(&reading, &page.scene.summary);
	if (has_file)
		say("wrote %s%s", path,
		    !stay && open_browser(path) ? ", and opened it in the browser" : "; open it in a browser");
	return conclude(NULL, EXIT_FAILURE);
}

const struct command view_command = {
	.name = "view",
	.summary = "Write one HTML file to explore the trace in, and open it",
	.usage = "weft view [OPTION...] [TRACE]",
	.example = "weft view -o slow-request.html --from 2s --to 3s",
	.run = run,
};
