#include "features/watch/errands.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "cli/command.h"
#include "features/watch/folder.h"

enum {
	MOST_RUNNING = 4,
	MOST_WAITING = 100,
};

void errands_add(struct errands *errands, const char *name)
{
	if (errands->command && errands->waiting.count == MOST_WAITING)
		say("--on-incident is not run for %s, since %d earlier runs have not ended", name, MOST_RUNNING);
	else if (errands->command)
		VEC_PUSH(&errands->waiting, must_strdup(name));
}

// The shell sees only what the user typed. The paths are its arguments.
static void start(struct errands *errands, const char *name)
{
	AUTO_FREE char *trace = folder_path_of(errands->folder, name, INCIDENT_TRACE);
	AUTO_FREE char *text = folder_path_of(errands->folder, name, INCIDENT_TEXT);
	AUTO_FREE char *json = folder_path_of(errands->folder, name, INCIDENT_JSON);
	bool is_path = strchr(errands->command, '/') && !access(errands->command, F_OK);
	AUTO_FREE char *words = is_path ? shell_quote(errands->command) : must_strdup(errands->command);
	AUTO_FREE char *script = must_format("%s \"$@\"", words);
	char *const arguments[] = {"sh", "-c", script, "weft", trace, text, json, NULL};

	posix_spawnattr_t attributes;
	posix_spawn_file_actions_t actions;
	sigset_t none;
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	pid_t pid;
	int failure = posix_spawn(&pid, "/bin/sh", &actions, &attributes, arguments, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	if (failure)
		say("cannot run --on-incident: %s", strerror(failure));
	else
		VEC_PUSH(&errands->running, (uint32_t)pid);
}

// Their orphans end here too.
static void collect(struct errands *errands)
{
	int status;
	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
		for (size_t i = errands->running.count; i-- > 0;) {
			if (errands->running.items[i] != (uint32_t)pid)
				continue;
			errands->running.items[i] = VEC_POP(&errands->running);
			if (status)
				say("--on-incident failed with status %d: %s",
				    WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), errands->command);
		}
	}
}

bool errands_tend(struct errands *errands)
{
	collect(errands);
	while (errands->waiting.count && errands->running.count < MOST_RUNNING) {
		AUTO_FREE char *name = errands->waiting.items[0];
		VEC_REMOVE(&errands->waiting, 0, 1);
		start(errands, name);
	}
	return errands->running.count > 0;
}
