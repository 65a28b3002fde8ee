#include "code/debug_client.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <fnmatch.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define LIBRARY_NAME "libdebuginfod.so.1"

struct library {
	__typeof__(debuginfod_begin) *begin;
	__typeof__(debuginfod_find_debuginfo) *find_debuginfo;
	__typeof__(debuginfod_set_progressfn) *set_progressfn;
	__typeof__(debuginfod_get_url) *get_url;
};

// In the child only, for the library's callback.
static struct {
	struct library library;
	int socket;
	long told_size;
} child;

static struct error *load_library(struct library *library)
{
	void *handle = dlopen(LIBRARY_NAME, RTLD_LAZY | RTLD_LOCAL);
	if (!handle)
		return error_create("%s", dlerror());
	*library = (struct library){
		.begin = dlsym(handle, "debuginfod_begin"),
		.find_debuginfo = dlsym(handle, "debuginfod_find_debuginfo"),
		.set_progressfn = dlsym(handle, "debuginfod_set_progressfn"),
		.get_url = dlsym(handle, "debuginfod_get_url"),
	};
	bool is_whole = library->begin && library->find_debuginfo && library->set_progressfn && library->get_url;
	return is_whole ? NULL : error_create(LIBRARY_NAME " is older than version 0.179");
}

struct error *debug_client_check_library(void)
{
	return load_library(&(struct library){0});
}

static void send_reply(struct debug_reply reply, const char *text)
{
	snprintf(reply.text, sizeof(reply.text), "%s", text);
	send(child.socket, &reply, offsetof(struct debug_reply, text) + strlen(reply.text) + 1, MSG_NOSIGNAL);
}

// It never cancels: version 0.188 would then note in its cache that the server lacks the file.
static int send_progress(debuginfod_client *session, long done, long total)
{
	// Until a server has answered, `done` counts other things than bytes.
	if (!child.library.get_url(session) || done == child.told_size)
		return 0;
	child.told_size = done;
	send_reply((struct debug_reply){REPLY_PROGRESS, .done = (uint64_t)done, .total = (uint64_t)MAX(total, 0)}, "");
	return 0;
}

static void answer(debuginfod_client *session, const char *build_id)
{
	AUTO_FREE char *path = NULL;
	child.told_size = 0;
	AUTO_CLOSE int fd = child.library.find_debuginfo(session, (const unsigned char *)build_id, 0, &path);
	if (fd >= 0)
		send_reply((struct debug_reply){REPLY_FILE}, path);
	else
		send_reply((struct debug_reply){REPLY_FAILURE, .errno_value = -fd}, "");
}

static _Noreturn void serve(int socket)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	signal(SIGPIPE, SIG_IGN);
	child.socket = socket;
	struct error *error = load_library(&child.library);
	debuginfod_client *session = error ? NULL : child.library.begin();
	if (session)
		child.library.set_progressfn(session, send_progress);
	for (;;) {
		char build_id[2 * MAX_BUILD_ID_SIZE + 1] = "";
		if (recv(socket, build_id, sizeof(build_id) - 1, 0) <= 0)
			_exit(0);
		if (session)
			answer(session, build_id);
		else
			send_reply((struct debug_reply){REPLY_NO_LIBRARY}, error ? error->message : "it did not start");
	}
}

static struct error *start(struct debug_client *client)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return error_from_errno("cannot start debuginfod's client");
	AUTO_CLOSE int ours = ends[0];
	AUTO_CLOSE int theirs = ends[1];
	pid_t pid = fork();
	if (pid < 0)
		return error_from_errno("cannot start debuginfod's client");
	if (!pid) {
		close(ours);
		serve(theirs);
	}
	*client = (struct debug_client){.pid = pid, .socket = take_fd(&ours)};
	return NULL;
}

struct error *debug_client_ask(struct debug_client *client, const char *build_id)
{
	if (!client->pid)
		TRY(start(client));
	snprintf(client->build_id, sizeof(client->build_id), "%s", build_id);
	if (send(client->socket, build_id, strlen(build_id), MSG_NOSIGNAL) < 0)
		return error_from_errno("debuginfod's client has ended");
	return NULL;
}

struct error *debug_client_listen(struct debug_client *client, int timeout_ms, struct debug_reply *reply)
{
	*reply = (struct debug_reply){REPLY_NONE};
	if (poll(&(struct pollfd){.fd = client->socket, .events = POLLIN}, 1, timeout_ms) <= 0)
		return NULL;
	if (recv(client->socket, reply, sizeof(*reply), 0) <= 0)
		return error_create("debuginfod's client has ended; set DEBUGINFOD_VERBOSE=1 to see why");
	return NULL;
}

// The library downloads into a temporary file, which its cleaning of the cache would never remove.
static void remove_partial_file(const struct debug_client *client)
{
	AUTO_FREE char *partial = must_format("*/%s/debuginfo.??????", client->build_id);
	AUTO_FREE char *pattern = must_format("/proc/%d/fd/*", client->pid);
	AUTO(globfree) glob_t handles = {0};
	if (glob(pattern, GLOB_NOSORT, NULL, &handles))
		return;
	for (size_t i = 0; i < handles.gl_pathc; i++) {
		char path[PATH_MAX] = "";
		if (readlink(handles.gl_pathv[i], path, sizeof(path) - 1) > 0 && !fnmatch(partial, path, 0))
			unlink(path);
	}
}

void debug_client_stop(struct debug_client *client)
{
	if (!client->pid)
		return;
	// While SIGCHLD is ignored, a child that has ended is gone at once, and its id may be another's.
	if (!waitpid(client->pid, NULL, WNOHANG)) {
		remove_partial_file(client);
		kill(client->pid, SIGKILL);
		waitpid(client->pid, NULL, 0);
	}
	close(client->socket);
	*client = (struct debug_client){0};
}
