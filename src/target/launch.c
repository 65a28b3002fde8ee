#include "target/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "target/tracee.h"

// Returns 0, or the errno that says why not.
static int check_runnable(const char *path)
{
	struct stat status;
	if (stat(path, &status))
		return errno;
	if (S_ISDIR(status.st_mode))
		return EISDIR;
	return access(path, X_OK) ? errno : 0;
}

// Returns NULL if there is none. `*denied` is set if a file of that name cannot be run.
static char *search_path(const char *command, bool *denied)
{
	const char *folder = getenv("PATH");
	if (!folder)
		folder = "/usr/local/bin:/usr/bin:/bin";
	for (;;) {
		int length = (int)strcspn(folder, ":");
		char *path = length ? must_format("%.*s/%s", length, folder, command) : must_format("./%s", command);
		int failure = check_runnable(path);
		if (!failure)
			return path;
		*denied |= failure == EACCES && !access(path, F_OK);
		free(path);
		if (!folder[length])
			return NULL;
		folder += length + 1;
	}
}

struct error *launch_find(const char *command, char **path)
{
	if (strchr(command, '/')) {
		errno = check_runnable(command);
		if (errno)
			return error_from_errno("cannot run %s", command);
		*path = must_strdup(command);
		return NULL;
	}
	bool denied = false;
	*path = *command ? search_path(command, &denied) : NULL;
	if (*path)
		return NULL;
	struct error *error =
		denied ? error_create("cannot run %s: it is not executable", command)
		       : error_create("%s: command not found; check its spelling and PATH, or give its path", command);
	error->errno_value = denied ? EACCES : ENOENT;
	return error;
}

bool launch_is_privileged(const char *path)
{
	struct stat status;
	if (stat(path, &status))
		return false;
	struct statvfs filesystem;
	if (!statvfs(path, &filesystem) && (filesystem.f_flag & ST_NOSUID))
		return false;
	bool sets_user = status.st_mode & S_ISUID;
	bool sets_group = (status.st_mode & S_ISGID) && (status.st_mode & S_IXGRP);
	return sets_user || sets_group || getxattr(path, "security.capability", NULL, 0) > 0;
}

static _Noreturn void run_child(int channel, const char *path, char *const *arguments,
				const struct inheritance *inheritance)
{
	char permission;
	// At end of file weft has died or could not trace us. Nothing has run yet, so nothing should.
	if (read(channel, &permission, 1) == 1) {
		if (inheritance->ignores_children)
			signal(SIGCHLD, SIG_IGN);
		sigprocmask(SIG_SETMASK, &inheritance->signal_mask, NULL);
		execv(path, arguments);
		int failure = errno;
		(void)!write(channel, &failure, sizeof(failure));
	}
	_exit(127);
}

static struct error *await_exec(pid_t pid, int channel, const char *path, int *exec_errno)
{
	TRY(tracee_seize(pid, PTRACE_O_TRACEEXEC));
	send(channel, "", 1, MSG_NOSIGNAL);
	for (;;) {
		struct stop stop;
		TRY(tracee_wait(pid, true, &stop));
		if (stop.kind == STOP_EXEC)
			return launch_finish_exec(pid);
		if (stop.kind == STOP_ENDED)
			break;
		ptrace(PTRACE_CONT, pid, 0, stop.signal);
	}
	if (read(channel, exec_errno, sizeof(*exec_errno)) != sizeof(*exec_errno))
		return error_create("%s was killed before it started", path);
	errno = *exec_errno;
	struct error *error = error_from_errno("cannot run %s", path);
	return *exec_errno == ENOENT ? error_advise(error, "the interpreter that it names is missing") : error;
}

struct error *launch_stopped(const char *path, char *const *arguments, const struct inheritance *inheritance,
			     pid_t *pid, int *exec_errno)
{
	int ends[2];
	*exec_errno = 0;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return error_from_errno("cannot start %s", path);
	*pid = fork();
	if (*pid == 0) {
		close(ends[0]);
		run_child(ends[1], path, arguments, inheritance);
	}
	struct error *error = *pid < 0 ? error_from_errno("cannot start %s", path) : NULL;
	close(ends[1]);
	if (!error)
		error = await_exec(*pid, ends[0], path, exec_errno);
	close(ends[0]);
	if (error && *pid > 0) {
		kill(*pid, SIGKILL);
		waitpid(*pid, NULL, 0);
	}
	return error;
}

struct error *launch_finish_exec(pid_t pid)
{
	tracee_pass_signal(pid, 0);
	return tracee_await_interrupt(pid);
}
