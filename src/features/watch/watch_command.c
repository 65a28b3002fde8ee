#include "features/watch/watch_command.h"

#include <malloc.h>

#include "base/units.h"
#include "cli/fetching.h"
#include "cli/recording.h"
#include "features/sched/settings.h"
#include "features/watch/clerk.h"
#include "features/watch/http.h"
#include "features/watch/lookout.h"
#include "features/watch/service.h"
#include "features/why/options.h"

static const uint64_t USUAL_MAX_DISK = 256 << 20, LEAST_MAX_DISK = 64 << 10;
static const uint64_t USUAL_FLIGHT_SIZE = 16 << 20, LEAST_FLIGHT_SIZE = 256 << 10;
static const uint64_t USUAL_MIN_STALL_NS = 50 * NS_PER_MS, LEAST_MIN_STALL_NS = NS_PER_MS;
static const double USUAL_BUDGET_PERCENT = 2;

struct watch {
	struct record_options options;
	struct folder folder;
	const char *name, *cgroup, *listen, *on_incident;
	char *cgroup_folder;
	struct clerk clerk;
	struct metrics *metrics;
	struct http_server *server;
};

static void watch_deinit(struct watch *watch)
{
	http_stop(watch->server);
	clerk_deinit(&watch->clerk);
	if (watch->metrics)
		metrics_deinit(watch->metrics);
	free(watch->metrics);
	free(watch->cgroup_folder);
	listing_deinit(&watch->folder.incidents);
	recording_deinit(&watch->options);
}

static struct error *option_max_disk(const char *value, void *target)
{
	TRY(parse_size(value, target));
	return *(uint64_t *)target >= LEAST_MAX_DISK ? NULL : error_create("the size must be at least 64K");
}

static struct error *option_min_stall(const char *value, void *target)
{
	TRY(parse_duration(value, target));
	return *(uint64_t *)target >= LEAST_MIN_STALL_NS
		       ? NULL
		       : error_create("the time must be at least 1ms; --trigger takes shorter ones");
}

static struct error *option_word(const char *value, void *target)
{
	return *value ? option_text(value, target) : error_create("it cannot be empty");
}

static struct error *choose_subject(struct watch *watch, const char *value, const char **choice)
{
	if (watch->options.subject)
		return error_create("give only one of --name and --cgroup, and only once");
	watch->options.subject = value;
	return option_word(value, (void *)choice);
}

static struct error *option_name(const char *value, void *target)
{
	return choose_subject(target, value, &((struct watch *)target)->name);
}

static struct error *option_cgroup(const char *value, void *target)
{
	return choose_subject(target, value, &((struct watch *)target)->cgroup);
}

static void parse(struct watch *watch, const struct command *command, int argc, char **argv)
{
	struct record_options *options = &watch->options;
	struct selection *selection = &options->selection;
	const struct option_spec own[] = {
		{0, "name", "NAME", "Watch the processes of this name, also after restarts", option_name, watch},
		{0, "cgroup", "PATH", "Watch the processes in this cgroup, also after restarts", option_cgroup, watch},
		{0, "dir", "DIR", "Where incidents go; weft.incidents by default", option_word, &watch->folder.path},
		{0, "max-disk", "SIZE", "The most that the folder holds; 256M by default", option_max_disk,
		 &watch->folder.max_size},
		{0, "listen", "[ADDR:]PORT", "Serve /metrics for Prometheus; a bare port means loopback", option_word,
		 &watch->listen},
		{0, "on-incident", "COMMAND", "Run this with the paths of each incident's trace, text and JSON",
		 option_word, &watch->on_incident},
		{0, "min-stall", "TIME", "No shorter call is an incident; 50ms by default", option_min_stall,
		 &watch_settings(selection)->least_ns},
		{0, "trigger", "GLOB>TIME", "Such a call is an incident whenever it takes longer", option_trigger,
		 &selection->triggers},
		{0, "flight", "SIZE", "How much of the newest events to keep; 16M by default", option_flight,
		 &options->flight_size},
		{0, "kernel", "SOURCE", "Where switches come from, if not the best that is allowed", NULL,
		 &options->kernel, KERNEL_NAMES},
		{0},
	};
	recording_parse(options, command, argc, argv, own);
	why_record_waits(selection);
	sched_settings(selection)->rations_channels = true;
	recording_settle(options, command);
	options->children = !options->command;
	// A trace takes about a quarter of that, so several then fit.
	if (!options->flight_size)
		options->flight_size = MAX(MIN(USUAL_FLIGHT_SIZE, watch->folder.max_size / 2), LEAST_FLIGHT_SIZE);
}

static void find_processes(const struct record_options *options, index_vec *pids)
{
	const struct watch *watch = (const struct watch *)options;
	if (watch->name)
		service_find_named(watch->name, pids);
	else
		service_find_in_cgroup(watch->cgroup_folder, pids);
}

static void say_found(pid_t pid, struct error *error)
{
	if (error)
		say("%s", error->message);
	else
		say("watching process %d and its descendants", pid);
	error_destroy(error);
}

static void say_notice(const char *text)
{
	say("%s", text);
}

static void say_started(const struct record_options *options, struct attachment attachment)
{
	const struct watch *watch = (const struct watch *)options;
	AUTO_VEC index_vec found = {0};
	AUTO_FREE char *what = NULL;
	if (options->subject)
		what = must_format("%s %s", watch->name ? "the processes named" : "the cgroup", options->subject);
	else
		what = options->command ? must_strdup(options->command[0])
					: recording_describe_pids(options, attachment.process_count);
	say("watching %s; incidents go to %s%s%s", what, watch->folder.path,
	    watch->server ? ", and metrics are at " : "", watch->server ? http_url(watch->server) : "");
	if (options->subject)
		find_processes(options, &found);
	if (options->subject && !found.count)
		say("there is no such process yet, so weft waits for one");
}

static void say_summary(const struct watch *watch, const struct record_result *result)
{
	uint64_t count = 0;
	for (enum reason reason = 0; reason < REASON_COUNT; reason++)
		count += watch->clerk.counts->by_reason[reason];
	if (result->restore_pause_ns)
		say("the original code is back in place; that paused the program for %s",
		    label_duration(result->restore_pause_ns).text);
	AUTO_FREE char *folder = shell_quote(watch->folder.path);
	say("%s in %s%s%s", label_things(count, "incident").text, label_duration(result->captured.end.duration_ns).text,
	    count ? "; next: weft incidents " : "", count ? folder : "");
}

static struct error *prepare(struct watch *watch)
{
	struct watch_settings *settings = watch_settings(&watch->options.selection);
	if (watch->cgroup)
		TRY(service_locate_cgroup(watch->cgroup, &watch->cgroup_folder));
	TRY(folder_open(&watch->folder));
	TRY(clerk_start(&watch->clerk, &watch->folder, watch->on_incident));
	settings->clerk = &watch->clerk;
	if (!watch->listen)
		return NULL;
	settings->metrics = watch->metrics = NEW(struct metrics);
	watch->metrics->incidents = watch->clerk.counts;
	return http_start(watch->listen, watch->metrics, &watch->server);
}

static int run(const struct command *command, int argc, char **argv)
{
	AUTO(watch_deinit) struct watch watch = {.folder = {.path = DEFAULT_FOLDER, .max_size = USUAL_MAX_DISK}};
	watch.options = (struct record_options){
		.output = "/dev/null",
		.kernel = -1,
		.budget_percent = USUAL_BUDGET_PERCENT,
		.is_vigil = true,
		.on_started = say_started,
		.on_found = say_found,
		.on_notice = say_notice,
	};
	selection_init(&watch.options.selection);
	watch_settings(&watch.options.selection)->least_ns = USUAL_MIN_STALL_NS;
	parse(&watch, command, argc, argv);
	watch.options.find_processes = watch.options.subject ? find_processes : NULL;
	struct error *error = prepare(&watch);
	if (error)
		return conclude(error, EXIT_RECORD_FAILED);
	fetching_prepare_recording(&watch.options);

	// Left to itself, the C library raises both limits after one large block, and each thread's heap then keeps
	// tens of megabytes.
	mallopt(M_MMAP_THRESHOLD, 1 << 20);
	mallopt(M_TRIM_THRESHOLD, 2 << 20);
	// Each process that comes and goes has a thread here, which would leave holes in a heap of its own.
	mallopt(M_ARENA_MAX, 2);
	struct record_result result;
	error = record_run(&watch.options, &result);
	clerk_finish(&watch.clerk);
	if (!error)
		say_summary(&watch, &result);
	int status = recording_exit_status(&result, error);
	return watch.clerk.has_died ? EXIT_RECORD_FAILED : status;
}

const struct command watch_command = {
	.name = "watch",
	.summary = "Stay on a service, and keep each stall, deadlock or crash with its cause",
	.usage = "weft watch [OPTION...] -p PID | --name NAME | --cgroup PATH\n       weft watch [OPTION...] -- "
		 "COMMAND [ARG...]",
	.example = "weft watch --name redis-server --dir incidents --listen 9464",
	.run = run,
};
