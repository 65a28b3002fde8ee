#include "control/program.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>

#include "code/binary.h"
#include "code/file.h"
#include "target/procfs.h"

// Refuses what is plainly not traceable before anything runs. A script passes, and its interpreter is traced.
static struct error *check_program(const char *path, int *exec_errno)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (launch_is_privileged(path))
		return error_create("%s gains privileges when it runs, and tracing would take them away; trace a copy "
				    "without its set-id bits",
				    path);
	if (fd < 0)
		return error_from_errno("cannot read %s to find its functions", path);
	if (!binary_is_elf(fd))
		return NULL;
	struct binary *binary = NULL;
	struct error *error = binary_open(take_fd(&fd), path, "", &binary);
	binary_destroy(binary);
	if (error)
		*exec_errno = ENOEXEC;
	return error;
}

// A text file without #! is a shell script, as it is to execvp.
static bool is_plain_text(const char *path)
{
	char start[256];
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? -1 : read(fd, start, sizeof(start));
	return size >= 0 && !memchr(start, 0, (size_t)size) && (size < 2 || memcmp(start, "#!", 2) != 0);
}

struct error *program_start(char *const *command, const struct inheritance *inheritance, pid_t *pid, int *exec_errno)
{
	AUTO_FREE char *path = NULL;
	struct error *error = launch_find(command[0], &path);
	if (error) {
		*exec_errno = error->errno_value;
		return error;
	}
	TRY(check_program(path, exec_errno));
	// Yama lets a process trace only its descendants, and a daemon stays one only if we adopt it.
	if (!procfs_may_trace_any() && procfs_ptrace_scope() == 1)
		prctl(PR_SET_CHILD_SUBREAPER, 1);
	if (!is_plain_text(path))
		return launch_stopped(path, command, inheritance, pid, exec_errno);
	char shell[] = "/bin/sh";
	AUTO_VEC string_vec words = {0};
	VEC_PUSH(&words, shell);
	for (size_t i = 0; i == 0 || command[i - 1]; i++)
		VEC_PUSH(&words, i ? command[i] : path);
	return launch_stopped(shell, words.items, inheritance, pid, exec_errno);
}
