#include "cli/serving.h"

#include <malloc.h>
#include <signal.h>

#include "cli/browser.h"
#include "cli/hooks.h"
#include "viewer/page.h"

static struct error *explain(void *reading, int64_t id, struct json *json)
{
	FEATURES_WITH(i, commands, explain_call) {
		TRY(FEATURES[i]->commands->explain_call(reading, id, json));
	}
	return NULL;
}

// Every user can read a command line, so the browser gets the address through a private file. Returns that file's
// name, or NULL if there is no browser.
static char *send_browser_to(const char *url)
{
	if (!browser_is_there())
		return NULL;
	const char *folder = getenv("TMPDIR");
	AUTO_FREE char *path = must_format("%s/weft-XXXXXX.html", folder && *folder ? folder : "/tmp");
	AUTO_CLOSE int fd = mkstemps(path, strlen(".html"));
	if (fd < 0)
		return NULL;
	dprintf(fd, "<!doctype html><meta http-equiv=\"refresh\" content=\"0; url=%s\">\n", url);
	if (browser_open(path))
		return must_strdup(path);
	unlink(path);
	return NULL;
}

static void announce(const struct site *site, bool is_opened)
{
	const char *url = site_url(site);
	int port = (int)strtol(strrchr(url, ':') + 1, NULL, 10);
	puts(url);
	fflush(stdout);
	if (!site_is_local(site))
		say("other machines can reach that address, and nothing is encrypted; a bare port and 'ssh -L' are "
		    "safer");
	else if (getenv("SSH_CONNECTION"))
		say("to reach it from your own machine, connect with 'ssh -L %d:127.0.0.1:%d'", port, port);
	say("serving the trace until Ctrl-C%s",
	    is_opened ? ", and opened it in the browser" : "; open that address in a browser");
}

struct error *serving_run(struct site *site, struct reading *reading, struct reply *rest, bool opens_browser)
{
	AUTO_FREE char *page = NULL;
	size_t size;
	FILE *out = open_memstream(&page, &size);
	if (out)
		page_write(out, rest);
	if (!out || fclose(out))
		out_of_memory();
	// What building the indexes took is not needed again, and threads come and go.
	malloc_trim(0);
	mallopt(M_ARENA_MAX, 2);

	sigset_t stops, before;
	sigemptyset(&stops);
	sigaddset(&stops, SIGINT);
	sigaddset(&stops, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &stops, &before);
	AUTO(answerer_deinit) struct answerer answerer;
	answerer_init(&answerer, rest->viewer, explain, reading);
	struct error *error = site_start(site, cursor_over(page, size), &answerer);
	if (!error) {
		AUTO_FREE char *signpost = opens_browser ? send_browser_to(site_url(site)) : NULL;
		announce(site, signpost != NULL);
		sigwait(&stops, &(int){0});
		if (signpost)
			unlink(signpost);
	}
	// A second Ctrl-C does not wait for a long answer.
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	site_destroy(site);
	return error;
}
