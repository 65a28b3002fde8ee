#include "cli/browser.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>

#include "base/memory.h"

static const char *chosen_browser(void)
{
	const char *chosen = getenv("BROWSER");
	return chosen && *chosen ? chosen : NULL;
}

bool browser_is_there(void)
{
	return chosen_browser() || getenv("DISPLAY") || getenv("WAYLAND_DISPLAY");
}

bool browser_open(const char *path)
{
	const char *chosen = chosen_browser();
	AUTO_FREE char *whole_path = realpath(path, NULL);
	AUTO_FREE char *program = chosen ? must_strndup(chosen, strcspn(chosen, ": ")) : must_strdup("xdg-open");
	if (!whole_path || !browser_is_there())
		return false;
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	posix_spawn_file_actions_init(&actions);
	posix_spawnattr_init(&attributes);
	sigset_t none;
	sigemptyset(&none);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
	pid_t pid;
	int failed = posix_spawnp(&pid, program, &actions, &attributes, (char *[]){program, whole_path, NULL}, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return !failed;
}
