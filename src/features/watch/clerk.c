#include "features/watch/clerk.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/units.h"
#include "features/watch/cases.h"
#include "features/watch/errands.h"
#include "features/watch/incident.h"

enum {
	NICENESS = 10,
	STANDOUTS = 3,
	ERRAND_POLL_MS = 50,
	IDLE_POLL_MS = 10000,
};

// For the user's commands, once the recording has ended.
static const uint64_t ERRAND_PATIENCE_NS = 10 * NS_PER_S;

struct parcel_header {
	uint64_t alert_count, size;
};

struct office {
	struct folder *folder;
	struct incident_counts *counts;
	struct errands errands;
	case_vec known;
	byte_vec file; // the trace in hand
};

static struct cursor render(void (*write)(FILE *out, const struct incident *incident), const struct incident *incident,
			    char **text)
{
	size_t size;
	FILE *out = open_memstream(text, &size);
	if (!out)
		out_of_memory();
	write(out, incident);
	if (fclose(out))
		out_of_memory();
	return cursor_over(*text, size);
}

// Takes over the incident. `name` is that of the one that it replaces, or NULL. Returns its own, or NULL if it failed.
static char *file(struct office *office, struct incident *incident, enum reason reason, const char *name)
{
	AUTO_FREE char *text = NULL;
	AUTO_FREE char *json = NULL;
	const struct cursor contents[INCIDENT_FILE_COUNT] = {
		[INCIDENT_TEXT] = render(incident_write_text, incident, &text),
		[INCIDENT_JSON] = render(incident_write_json, incident, &json),
		[INCIDENT_TRACE] = cursor_over(office->file.items, office->file.count),
	};
	char *own_name = name ? must_strdup(name)
			      : folder_new_name(office->folder, incident->listed.time, incident->listed.reason);
	incident->listed.name = must_strdup(own_name);
	office->counts->by_reason[reason] += !name;
	struct error *error = folder_add(office->folder, incident->listed, contents);
	AUTO_FREE char *path = folder_path_of(office->folder->path, own_name, INCIDENT_TRACE);
	if (error)
		say("%s This incident is not %s: %s", incident->summary, name ? "brought up to date" : "kept",
		    error->message);
	else
		say("%s See %s", incident->summary, path);
	incident_deinit(incident);
	if (error_discard(error) && !name) {
		office->counts->unwritten++;
		free(own_name);
		return NULL;
	}
	if (!name)
		errands_add(&office->errands, own_name);
	return own_name;
}

static void file_case(struct office *office, const struct inquiry *inquiry, struct stall_case *found)
{
	enum novelty novelty = cases_compare(&office->known, found);
	if (novelty == CASE_ECHO)
		return;
	// The earlier snapshot has its beginning, and this one does not.
	bool is_poorer = novelty == CASE_SEQUEL && found->name && found->from_ns < inquiry->trace->from_ns;
	if (is_poorer) {
		say("the stall of %s ended after %s", found->name,
		    label_duration(found->calls.items[0].call.duration_ns).text);
	} else {
		struct incident incident;
		incident_of_stall(&incident, inquiry, found->calls, found->reason);
		AUTO_FREE char *earlier = found->name;
		found->name = file(office, &incident, found->reason, earlier);
	}
	cases_remember(&office->known, found);
}

static struct error *file_stalls(struct office *office, struct trace *trace, const alert_vec *all)
{
	AUTO_VEC alert_vec alerts = {0};
	AUTO_VEC VEC(struct stall) stalls = {0};
	VEC_EACH(alert, all) {
		if (alert_is_stall(alert)) {
			VEC_PUSH(&alerts, *alert);
			VEC_PUSH(&stalls, alert->stall);
		}
	}
	if (!stalls.count)
		return NULL;
	struct question question = {.stalls = stalls.items, .stall_count = stalls.count, .most = 1};
	AUTO(inquiry_deinit) struct inquiry inquiry;
	TRY(inquiry_init(&inquiry, trace, &FILTER_EVERYTHING, &question));
	AUTO(cases_deinit) case_vec cases = cases_find(&inquiry, &alerts);
	VEC_EACH(found, &cases)
		file_case(office, &inquiry, found);
	return NULL;
}

static struct error *file_alert(struct office *office, struct trace *trace, const struct alert *alert)
{
	AUTO(inquiry_deinit) struct inquiry inquiry;
	TRY(inquiry_init(&inquiry, trace, &FILTER_EVERYTHING, &(struct question){.most = STANDOUTS}));
	struct incident incident;
	incident_of_alert(&incident, &inquiry, alert);
	free(file(office, &incident, alert->reason, NULL));
	return NULL;
}

static struct error *file_all(struct office *office, struct trace *trace, const alert_vec *alerts)
{
	struct error *error = file_stalls(office, trace, alerts);
	VEC_EACH(alert, alerts)
		if (!alert_is_stall(alert))
			error = error_first(error, file_alert(office, trace, alert));
	return error;
}

// It is read in memory, so the folder gets only what is whole and wanted.
static struct error *serve(struct office *office, const alert_vec *alerts)
{
	AUTO_CLOSE int fd = memfd_create("snapshot", MFD_CLOEXEC);
	if (fd < 0 || write(fd, office->file.items, office->file.count) != (ssize_t)office->file.count)
		return error_from_errno("cannot hold it in memory");
	AUTO_FREE char *path = must_format("/proc/self/fd/%d", fd);
	struct trace *trace;
	TRY(trace_open(path, &trace));
	struct error *error = file_all(office, trace, alerts);
	trace_destroy(trace);
	return error;
}

// Returns false once the recorder has gone.
static bool receive(struct office *office, FILE *pipe)
{
	struct parcel_header header;
	AUTO_VEC alert_vec alerts = {0};
	if (fread(&header, sizeof(header), 1, pipe) != 1)
		return false;
	VEC_EXTEND_TO(&alerts, header.alert_count);
	bytes_append(&office->file, &(struct file_header){TRACE_MAGIC, TRACE_VERSION, 0}, sizeof(struct file_header));
	VEC_EXTEND_TO(&office->file, sizeof(struct file_header) + header.size);
	bool is_whole = fread(alerts.items, sizeof(struct alert), alerts.count, pipe) == alerts.count &&
			fread(office->file.items + sizeof(struct file_header), 1, header.size, pipe) == header.size;
	struct error *error = is_whole ? serve(office, &alerts) : NULL;
	if (error)
		say("a snapshot could not be explained, and is lost: %s", error->message);
	office->counts->unwritten += error_discard(error);
	VEC_FREE(&office->file);
	malloc_trim(0);
	return is_whole;
}

static _Noreturn void run(struct office *office, int fd)
{
	// It ends when the recorder does, so that a signal to both loses no incident.
	sigset_t all;
	sigfillset(&all);
	sigdelset(&all, SIGTSTP);
	sigprocmask(SIG_BLOCK, &all, NULL);
	signal(SIGCHLD, SIG_DFL);
	prctl(PR_SET_NAME, "weft-clerk");
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	if (nice(NICENESS) < 0)
		errno = 0;
	FILE *pipe = fdopen(fd, "r");
	setvbuf(pipe, NULL, _IONBF, 0);
	for (bool goes_on = true; goes_on;) {
		int timeout_ms = errands_tend(&office->errands) ? ERRAND_POLL_MS : IDLE_POLL_MS;
		if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) > 0)
			goes_on = receive(office, pipe);
	}
	uint64_t deadline_ns = monotonic_ns() + ERRAND_PATIENCE_NS;
	while (errands_tend(&office->errands) && monotonic_ns() < deadline_ns)
		poll(NULL, 0, ERRAND_POLL_MS);
	_exit(0);
}

struct error *clerk_start(struct clerk *clerk, struct folder *folder, const char *on_incident)
{
	int ends[2];
	void *shared = mmap(NULL, sizeof(*clerk->counts), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED || pipe2(ends, O_CLOEXEC))
		return error_from_errno("cannot prepare to watch");
	*clerk = (struct clerk){.counts = shared, .pid = fork()};
	if (!clerk->pid) {
		close(ends[1]);
		struct office office = {.folder = folder,
					.counts = shared,
					.errands = {.command = on_incident, .folder = folder->path}};
		run(&office, ends[0]);
	}
	struct error *error = clerk->pid < 0 ? error_from_errno("cannot start the process that files incidents") : NULL;
	close(ends[0]);
	clerk->pipe = fdopen(ends[1], "w");
	return error;
}

void clerk_send(struct clerk *clerk, const alert_vec *alerts, const byte_vec *chunks)
{
	struct parcel_header header = {.alert_count = alerts->count, .size = chunks->count};
	if (!alerts->count)
		return;
	fwrite(&header, sizeof(header), 1, clerk->pipe);
	fwrite(alerts->items, sizeof(struct alert), alerts->count, clerk->pipe);
	fwrite(chunks->items, 1, chunks->count, clerk->pipe);
	if (!fflush(clerk->pipe) && !ferror(clerk->pipe))
		return;
	// To go on would be to watch in vain.
	clerk->counts->unwritten++;
	clerk->has_died = true;
	say("the process that files incidents has died, so weft stops");
	kill(getpid(), SIGINT);
}

void clerk_finish(struct clerk *clerk)
{
	if (clerk->pipe)
		fclose(clerk->pipe);
	clerk->pipe = NULL;
	if (clerk->pid > 0)
		waitpid(clerk->pid, NULL, 0);
	clerk->pid = 0;
}

void clerk_deinit(struct clerk *clerk)
{
	clerk_finish(clerk);
	if (clerk->counts)
		munmap(clerk->counts, sizeof(*clerk->counts));
}
