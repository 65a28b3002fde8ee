// Finds, checks and starts the command that is to be recorded.
#pragma once

#include "target/launch.h"

// Leaves it stopped, as launch_stopped() does.
struct error *program_start(char *const *command, const struct inheritance *inheritance, pid_t *pid, int *exec_errno);
