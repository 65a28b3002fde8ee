// Starts a command, stopped before its first instruction.
#pragma once

#include <signal.h>

#include "base/error.h"

// Finds a command as a shell does. The caller frees `*path`. The error's errno is ENOENT if there is none.
struct error *launch_find(const char *command, char **path);
// Whether running the file would change the user's privileges, which ptrace would prevent.
bool launch_is_privileged(const char *path);

// What weft has changed for itself, and the command must start with.
struct inheritance {
	sigset_t signal_mask;
	bool ignores_children; // SIGCHLD
};

// The child is left as the calling thread's tracee. If exec failed, `*exec_errno` says why.
struct error *launch_stopped(const char *path, char *const *arguments, const struct inheritance *inheritance,
			     pid_t *pid, int *exec_errno);
// Takes a tracee from its exec stop to where it can be borrowed.
struct error *launch_finish_exec(pid_t pid);
