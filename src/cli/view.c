// The view command.
#include <getopt.h>

#include "base/units.h"
#include "cli/browser.h"
#include "cli/diff.h"
#include "cli/indexing.h"
#include "cli/output.h"
#include "cli/serving.h"
#include "viewer/page.h"

struct request {
	int argc;
	char **argv;
	string_vec words; // as they were given
	const char *path, *address, *against;
	bool stays;
	struct path_wish wish;
};

static bool looks_like_address(const char *word)
{
	const char *colon = strrchr(word, ':');
	const char *port = colon ? colon + 1 : word;
	return *port && !port[strspn(port, "0123456789")] && *word != '-' && access(word, F_OK) != 0;
}

// getopt takes a value that may be left out only after an equals sign.
static struct error *option_serve(const char *value, void *target)
{
	struct request *request = target;
	if (!value && optind < request->argc && looks_like_address(request->argv[optind]))
		value = request->argv[optind++];
	request->address = value ? value : "0";
	return NULL;
}

// Whoever is sent the page has not seen what weft said.
static struct error *add_circumstances(struct reply *rest, struct reading *reading, const struct request *request)
{
	struct json *json = &rest->json;
	const struct walk_summary *summary = &rest->viewer->index.facts.summary;
	AUTO(strings_deinit) string_vec caveats = reading_caveats(reading, summary);
	if (request->against)
		TRY(diff_write_for_page(reading, request->against, json, &caveats));
	json_bool(json, "served", request->address != NULL);
	json_bool(json, "complete", summary->complete);
	json_open(json, "caveats", '[');
	VEC_EACH(caveat, &caveats)
		json_string(json, NULL, *caveat);
	json_close(json, ']');
	json_open(json, "made_with", '[');
	VEC_EACH(word, &request->words)
		reply_text(rest, NULL, *word);
	json_close(json, ']');
	AUTO_FREE char *trace = shell_quote(reading->trace->path);
	json_string(json, "trace", trace);
	return NULL;
}

static char *usual_path(const char *trace_path)
{
	size_t length = strlen(trace_path);
	size_t suffix = strlen(".trace");
	length -= length > suffix && !strcmp(trace_path + length - suffix, ".trace") ? suffix : 0;
	return must_format("%.*s.html", (int)length, trace_path);
}

static void say_omissions(struct reading *reading, struct page_omissions omitted)
{
	if (reading->format == OUTPUT_JSON) {
		json_number(&reading->json, "min_duration_ns", omitted.grain_ns);
		json_number(&reading->json, "omitted_calls", omitted.calls);
		json_number(&reading->json, "omitted_others", omitted.others);
	}
	if (!omitted.calls && !omitted.others)
		return;
	AUTO_FREE char *others = must_format(" and %s", label_things(omitted.others, "other span").text);
	AUTO_FREE char *reason = omitted.grain_ns ? must_format("under %s", label_duration(omitted.grain_ns).text)
						  : must_strdup("that lie too deep");
	AUTO_FREE char *trace = shell_quote(reading->trace->path);
	say("to fit in one file, the timeline merges or leaves out %s%s %s; 'weft view --serve %s' has them all",
	    label_things(omitted.calls, "call").text, omitted.others ? others : "", reason, trace);
}

static struct error *write_file(struct reading *reading, struct reply *rest, const struct request *request)
{
	AUTO_FREE char *path = request->path ? must_strdup(request->path) : usual_path(reading->trace->path);
	struct page_omissions omitted = page_add_detail(rest);
	TRY(viewer_check(rest->viewer));
	FILE *out;
	TRY(output_open(path, reading->trace, &out));
	page_write(out, rest);
	bool has_file = out != stdout;
	TRY(output_close(path, out));
	reading_begin(reading, stdout);
	if (reading->format == OUTPUT_JSON)
		json_string(&reading->json, "file", path);
	say_omissions(reading, omitted);
	reading_end(reading, &rest->viewer->index.facts.summary);
	if (has_file)
		say("wrote %s%s", path,
		    !request->stays && browser_open(path) ? ", and opened it in the browser"
							  : "; open it in a browser");
	return NULL;
}

static void auto_destroy_site(struct site **site)
{
	site_destroy(*site);
}

static struct error *view(struct reading *reading, const struct request *request)
{
	// What can be refused at once is not left until after the indexing.
	AUTO(auto_destroy_site) struct site *site = NULL;
	struct trace *other = NULL;
	if (request->address)
		TRY(site_create(request->address, &site));
	if (request->against)
		TRY(trace_open(request->against, &other));
	trace_destroy(other);

	AUTO(viewer_deinit) struct viewer viewer;
	TRY(indexing_prepare_viewer(&viewer, reading, &request->wish));
	AUTO(reply_deinit) struct reply rest;
	reply_init(&rest, &viewer);
	TRY(add_circumstances(&rest, reading, request));
	if (!site)
		return write_file(reading, &rest, request);
	reading_end(reading, &viewer.index.facts.summary);
	struct site *taken = site;
	site = NULL;
	return serving_run(taken, reading, &rest, !request->stays);
}

static int run(const struct command *command, int argc, char **argv)
{
	struct request request = {.argc = argc, .argv = argv, .wish = {.command = command}};
	for (int i = 0; i < argc; i++)
		VEC_PUSH(&request.words, shell_quote(argv[i]));
	const struct option_spec options[] = {
		{'o', "output", "FILE", "Where to write, instead of beside the trace", option_text, &request.path},
		{0, "serve", "[[ADDR:]PORT]", "Serve the page with every call, on loopback, instead of writing it",
		 option_serve, &request},
		{0, "against", "TRACE", "Compare with this earlier trace", option_text, &request.against},
		{0, "no-open", NULL, "Do not open a browser", option_flag, &request.stays},
		PATH_WISH_OPTIONS(&request.wish),
		{0},
	};
	AUTO(reading_deinit) struct reading reading;
	struct error *error =
		reading_init(&reading, command, argc, argv, options, READ_FILTERS | READ_STACKS | READ_SAMPLES);
	if (request.path && !strcmp(request.path, "-") && reading.format == OUTPUT_JSON)
		command_misuse(command, "--json describes the page on stdout, so give the page a file");
	if (request.address && (request.path || reading.format == OUTPUT_JSON))
		command_misuse(command, "--serve writes no file, so it goes with neither -o nor --json");
	int status = conclude(error ? error : view(&reading, &request), EXIT_FAILURE);
	strings_deinit(&request.words);
	return status;
}

const struct command view_command = {
	.name = "view",
	.summary = "Explore the trace in a browser, as one HTML file or served",
	.usage = "weft view [OPTION...] [TRACE]",
	.example = "weft view --serve",
	.run = run,
};
