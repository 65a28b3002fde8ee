#include "code/debug_server.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>

#include "base/units.h"
#include "code/debug_cache.h"
#include "code/debug_client.h"
#include "code/debug_file.h"

enum {
	USUAL_SILENCE_S = 15,
	USUAL_TOTAL_S = 60,
	NO_LIMIT_S = INT32_MAX,
	TICK_MS = 100,
};

struct debug_fetcher {
	struct debug_client client;
	debug_progress_callback *progress;
	uint64_t silence_s, total_s; // the limits
	uint64_t spent_ns;
	struct error *breakdown; // why it has given up, or NULL
};

bool debug_server_is_set(void)
{
	return debug_cache_servers() != NULL;
}

// As for the library, 0 or less means that there is none.
static uint64_t read_limit_s(const char *variable, uint64_t usual_s)
{
	const char *text = getenv(variable);
	char *end = NULL;
	long seconds = text ? strtol(text, &end, 10) : 0;
	if (end == text)
		return usual_s;
	return seconds > 0 ? (uint64_t)MIN(seconds, NO_LIMIT_S) : NO_LIMIT_S;
}

struct debug_fetcher *debug_fetcher_create(debug_progress_callback *progress)
{
	struct debug_fetcher *fetcher = NEW(struct debug_fetcher);
	fetcher->progress = progress;
	fetcher->silence_s = read_limit_s("DEBUGINFOD_TIMEOUT", USUAL_SILENCE_S);
	fetcher->total_s = read_limit_s("DEBUGINFOD_MAXTIME", USUAL_TOTAL_S);
	return fetcher;
}

void debug_fetcher_destroy(struct debug_fetcher *fetcher)
{
	if (!fetcher)
		return;
	debug_client_stop(&fetcher->client);
	error_destroy(fetcher->breakdown);
	free(fetcher);
}

bool debug_server_lacks_file(const struct error *error)
{
	return error && error->errno_value == ENOENT;
}

bool debug_fetcher_has_given_up(const struct debug_fetcher *fetcher)
{
	return fetcher->breakdown != NULL;
}

// A recording blocks these, to take them in its own time.
static bool is_interrupted(void)
{
	sigset_t pending;
	return !sigpending(&pending) && (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM));
}

static struct error *check_patience(const struct debug_fetcher *fetcher, uint64_t silent_ns)
{
	if (fetcher->spent_ns >= fetcher->total_s * NS_PER_S)
		return error_create("the debuginfod server has taken all of its %u s; set DEBUGINFOD_MAXTIME to more "
				    "seconds, or unset DEBUGINFOD_URLS",
				    (unsigned)fetcher->total_s);
	if (silent_ns >= fetcher->silence_s * NS_PER_S)
		return error_create("the debuginfod server has sent nothing for %u s; set DEBUGINFOD_TIMEOUT to more "
				    "seconds, or unset DEBUGINFOD_URLS",
				    (unsigned)fetcher->silence_s);
	return is_interrupted() ? error_create("weft was interrupted") : NULL;
}

static struct error *await_outcome(struct debug_fetcher *fetcher, const char *name, struct debug_reply *reply)
{
	uint64_t last_ns = monotonic_ns(), heard_ns = last_ns, done = 0, total = 0;
	for (;;) {
		TRY(debug_client_listen(&fetcher->client, TICK_MS, reply));
		uint64_t now_ns = monotonic_ns();
		fetcher->spent_ns += now_ns - last_ns;
		last_ns = now_ns;
		if (reply->kind == REPLY_PROGRESS) {
			heard_ns = now_ns;
			done = reply->done;
			total = reply->total;
		} else if (reply->kind != REPLY_NONE) {
			return NULL;
		}
		TRY(check_patience(fetcher, now_ns - heard_ns));
		if (fetcher->progress)
			fetcher->progress(name, done, total, false);
	}
}

// Fails if the reply shows that no other file would come either.
static struct error *judge_server(const struct debug_reply *reply)
{
	if (reply->kind == REPLY_NO_LIBRARY)
		return error_create("libdebuginfod cannot be loaded (%s); " DEBUG_CLIENT_ADVICE, reply->text);
	if (reply->kind == REPLY_FILE)
		return NULL;
	switch (reply->errno_value) {
	case ENOENT:
	case EFBIG:
		return NULL;
	case ETIME:
		return error_create(
			"the debuginfod server is too slow; set DEBUGINFOD_TIMEOUT to more seconds, or unset "
			"DEBUGINFOD_URLS");
	case EACCES:
	case EEXIST:
	case ENOTDIR:
	case EROFS:
	case ENOSPC:
		return error_create(
			"debuginfod's cache cannot be written (%s); set DEBUGINFOD_CACHE_PATH to another folder",
			strerror(reply->errno_value));
	default:
		return error_create("the debuginfod server cannot be reached (%s); check DEBUGINFOD_URLS, or unset it",
				    strerror(reply->errno_value));
	}
}

// Whatever fails here is a reason to give up.
static struct error *converse(struct debug_fetcher *fetcher, const char *build_id, const char *name,
			      struct debug_reply *reply)
{
	if (!debug_server_is_set())
		return error_create("no debuginfod server is set; name one in DEBUGINFOD_URLS");
	TRY(check_patience(fetcher, 0));
	TRY(debug_client_ask(&fetcher->client, build_id));
	struct error *error = await_outcome(fetcher, name, reply);
	if (fetcher->progress)
		fetcher->progress(name, 0, 0, true);
	return error ? error : judge_server(reply);
}

static struct error *accept_file(const char *path, const char *build_id, int *out)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (debug_file_matches(fd, build_id)) {
		*out = take_fd(&fd);
		return NULL;
	}
	// The library would answer with it from now on, and never ask again.
	unlink(path);
	return error_create("the debuginfod server sent something other than the debug file with build id %s; check "
			    "DEBUGINFOD_URLS",
			    build_id);
}

static struct error *fetch(struct debug_fetcher *fetcher, const char *build_id, const char *name, int *fd)
{
	struct debug_reply reply = {REPLY_NONE};
	if (!fetcher->breakdown)
		fetcher->breakdown = converse(fetcher, build_id, name, &reply);
	if (fetcher->breakdown) {
		debug_client_stop(&fetcher->client);
		return error_create("%s", fetcher->breakdown->message);
	}
	if (reply.kind == REPLY_FILE)
		return accept_file(reply.text, build_id, fd);
	if (reply.errno_value == EFBIG)
		return error_create("it is larger than DEBUGINFOD_MAXSIZE; raise that");
	struct error *error =
		error_create("the debuginfod server does not have build id %s; install the debug package, "
			     "or add another server to DEBUGINFOD_URLS",
			     build_id);
	error->errno_value = ENOENT;
	return error;
}

static struct error *fetch_debug_file(struct debug_fetcher *fetcher, const char *build_id, const char *name, int *fd)
{
	if (debug_file_is_build_id(build_id))
		return error_wrap(fetch(fetcher, build_id, name, fd), "cannot fetch the debug file of %s", name);
	struct error *error = error_create("%s has no build id to ask a server for; link it with --build-id", name);
	error->errno_value = ENOENT;
	return error;
}

static struct error *fetch_dwz_file(struct debug_fetcher *fetcher, int debug_fd, const char *name, const char *root)
{
	AUTO(dwz_link_deinit) struct dwz_link link = dwz_link_read(debug_fd);
	AUTO_CLOSE int fd = link.path ? debug_file_find_dwz(debug_fd, &link, root) : -1;
	if (!link.path || fd >= 0)
		return NULL;
	return error_wrap(fetch(fetcher, link.build_id, name, &fd), "cannot fetch the dwz file of %s", name);
}

struct error *debug_fetcher_get(struct debug_fetcher *fetcher, const char *build_id, const char *module_name, int *fd)
{
	*fd = -1;
	TRY(fetch_debug_file(fetcher, build_id, module_name, fd));
	error_discard(fetch_dwz_file(fetcher, *fd, module_name, ""));
	return NULL;
}

struct error *debug_fetcher_complete(struct debug_fetcher *fetcher, const struct binary *binary)
{
	if (binary->debug_elf)
		return fetch_dwz_file(fetcher, binary->debug_fd, binary->name, binary->root);
	if (debug_file_has_dwarf(binary->elf))
		return fetch_dwz_file(fetcher, binary->fd, binary->name, binary->root);
	AUTO_CLOSE int fd = -1;
	TRY(fetch_debug_file(fetcher, binary->build_id, binary->name, &fd));
	return fetch_dwz_file(fetcher, fd, binary->name, binary->root);
}
